"""A QEMU that can run a kernel which patches its own code.

Linux switches a tracepoint on by way of a breakpoint. Before version 8.1, one CPU of a
multi-threaded QEMU can keep running that breakpoint after another has removed it, and the guest
then dies or spins for ever. Debian 12 has 7.2, so a later one is unpacked from its backports into
the cache. It uses the installed one's libraries, and the host's package sources stay as they are.
"""

import functools
import re
import sys
import tempfile
from pathlib import Path

from .cache import CACHE, SetupError, filling, locked, output_of, unpack_packages

PROGRAM = "qemu-system-x86_64"
FIRST_SOUND_VERSION = (8, 1)

BACKPORTS = "bookworm-backports"
PACKAGES = ["qemu-system-x86", "qemu-system-data", "seabios"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@functools.cache
def emulator():
    """The first words of QEMU's command line."""
    version = re.search(r"version (\d+)\.(\d+)", output_of(PROGRAM, "--version"))
    if tuple(map(int, version.groups())) >= FIRST_SOUND_VERSION:
        return (PROGRAM,)
    folder = CACHE / "qemu"
    try:
        with locked(folder.name):
            if not folder.exists():
                _download(folder)
    except SetupError as error:
        print(f"warning: QEMU {version[0]} can hang a guest that switches tracepoints\n"
              f"cause:   no later one could be had: {error}\n"
              "fix:     put QEMU 8.1 or later on PATH", file=sys.stderr, flush=True)
        return (PROGRAM,)
    return (f"{folder}/usr/bin/{PROGRAM}",
            "-L", f"{folder}/usr/share/qemu", "-L", f"{folder}/usr/share/seabios")


def _download(folder):
    mirrors = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)",
                        "Origin: Debian", "Codename: bookworm").split()
    if not mirrors:
        raise SetupError("apt knows no mirror of Debian 12")
    print(f"downloading QEMU from {BACKPORTS} to {folder}", file=sys.stderr, flush=True)
    with filling(folder) as root, tempfile.TemporaryDirectory(prefix="kheat-apt-") as state:
        sources = Path(state, "sources.list")
        sources.write_text(f"deb [signed-by={KEYRING}] {mirrors[0]} {BACKPORTS} main\n")
        settings = {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "/dev/null",
                    "Dir::State::Lists": f"{state}/lists", "Dir::Cache": state}
        Path(state, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", *(f"--option={name}={value}" for name, value in settings.items())]
        output_of(*apt, "update", "--error-on=any")
        output_of(*apt, "download", *(f"{name}/{BACKPORTS}" for name in PACKAGES), cwd=root)
        unpack_packages(root)
        output_of(root / "usr/bin" / PROGRAM, "--version")
