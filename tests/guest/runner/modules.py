"""Builds tests/guest/modules/*.c for a kernel. The cache is keyed by each module's source."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from unpack.cache import CACHE, locked, output_of

SOURCES = Path(__file__).resolve().parent.parent / "modules"

# Where the guest sees the modules and their source, and so what their debug data must say.
GUEST_FOLDER = "/modules"


def install_modules(kernel, folder):
    """Fills the folder with every test module, and the source that it was built from."""
    shutil.copytree(SOURCES, folder)
    built = {source: _cache_entry(kernel, source) for source in sorted(folder.glob("*.c"))}
    with locked(f"modules-{kernel.release}"):
        missing = {source: entry for source, entry in built.items() if not entry.exists()}
        if missing:
            _build(kernel, folder, missing)
    for source, entry in built.items():
        shutil.copy(entry, source.with_suffix(".ko"))


def _cache_entry(kernel, source):
    text = source.read_text()
    headers = [(source.parent / name).read_text() for name in re.findall(r'#include "(.+)"', text)]
    digest = hashlib.sha256("".join([text, *headers]).encode()).hexdigest()[:16]
    return CACHE / "modules" / kernel.release / f"{source.stem}-{digest}.ko"


def _build(kernel, folder, entries):
    names = [source.stem for source in entries]
    print(f"building for Linux {kernel}: {' '.join(names)}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=CACHE, prefix=".partial-") as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        Path(scratch, "Kbuild").write_text(
            f"obj-m := {' '.join(name + '.o' for name in names)}\n"
            f"ccflags-y := -Werror -fdebug-prefix-map={scratch}={GUEST_FOLDER}\n")
        # Module BTF needs vmlinux, which the header packages lack.
        output_of("make", "-s", f"-j{os.cpu_count()}", "-C", kernel.headers, f"M={scratch}",
                  *kernel.architecture.kbuild_settings, f"CC={kernel.architecture.triplet}-gcc",
                  "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
        for source, entry in entries.items():
            entry.parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, source.stem + ".ko").rename(entry)
