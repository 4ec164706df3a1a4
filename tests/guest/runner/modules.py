"""Builds tests/guest/modules/*.c for a kernel. The cache is keyed by each module's source."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from unpack.cache import CACHE, locked, output_of
from unpack.installed import command_in, installed_root

SOURCES = Path(__file__).resolve().parent.parent / "modules"

# Where the guest sees the modules and their source, and so what their debug data must say.
GUEST_FOLDER = "/modules"

# Linux 5.10 still compiles as C89.
FLAGS = ["-std=gnu11", "-Wno-declaration-after-statement", "-Werror"]

# The compiler, and the libraries of the kernel's own build tools.
TOOLS = ["gcc", "make", "libelf1t64", "libssl3t64"]

# Each macro is defined if the kernel's header has the pattern.
FEATURES = {"HAVE_HRTIMER_SETUP": ("hrtimer.h", r"\bhrtimer_setup\("),
            "HAVE_PROGRAM_DEPTH": ("bpf.h", r"__percpu\s+\*active;")}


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


def _feature_flags(kernel):
    """Debian keeps the headers that its flavours share in a folder of their own."""
    return [f"-D{macro}" for macro, (header, pattern) in FEATURES.items()
            if any(re.search(pattern, file.read_text())
                   for file in kernel.headers.parent.glob(f"*/include/linux/{header}"))]


def _build(kernel, folder, entries):
    names = [source.stem for source in entries]
    print(f"building for Linux {kernel}: {' '.join(names)}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=CACHE, prefix=".partial-") as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        flags = [*FLAGS, f"-I{scratch}", *_feature_flags(kernel), f"-fdebug-prefix-map={scratch}={GUEST_FOLDER}"]
        Path(scratch, "Kbuild").write_text(
            f"obj-m := {' '.join(name + '.o' for name in names)}\nccflags-y := {' '.join(flags)}\n")
        # Module BTF needs vmlinux, which the header packages lack.
        make = ["make", "-s", f"-j{os.cpu_count()}", "-C", kernel.headers, f"M={scratch}",
                *kernel.architecture.kbuild_settings, f"CC={kernel.architecture.triplet}-gcc",
                "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"]
        if kernel.compiled_in:
            make = command_in(installed_root(kernel.compiled_in, TOOLS), make, readable=[kernel.folder],
                              writable=[Path(scratch)])
        output_of(*make)
        for source, entry in entries.items():
            entry.parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, source.stem + ".ko").rename(entry)
