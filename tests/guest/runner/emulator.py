"""A QEMU that can run a kernel which patches its own code.

Linux switches a tracepoint on by way of a breakpoint. Before version 8.1, one CPU of a
multi-threaded QEMU can keep running that breakpoint after another has removed it, and the guest
then dies or spins for ever. Debian 12 has 7.2, so a later one is unpacked from its backports into
the cache. It uses the installed one's libraries, and the host's package sources stay as they are.
"""

import functools
import re
import shutil
import sys

from support.paths import ARCH
from unpack.apt import private_apt
from unpack.cache import CACHE, SetupError, cached, output_of

FIRST_SOUND_VERSION = (8, 1)
BACKPORTS = "bookworm-backports"


def _installed_version(program):
    if not shutil.which(program):
        return ()
    return tuple(map(int, re.search(r"version (\d+)\.(\d+)", output_of(program, "--version")).groups()))


@functools.cache
def emulator(program, packages):
    """The first words of QEMU's command line."""
    installed = _installed_version(program)
    if installed >= FIRST_SOUND_VERSION:
        return (program,)
    folder = CACHE / program

    def download(root):
        print(f"downloading QEMU from {BACKPORTS} to {folder}", file=sys.stderr, flush=True)
        with private_apt(ARCH, BACKPORTS) as apt:
            apt.unpack(packages, root)
        output_of(root / "usr/bin" / program, "--version")

    try:
        cached(folder, download)
    except SetupError as error:
        if not installed:
            raise
        print(f"warning: QEMU {installed[0]}.{installed[1]} can hang a guest that switches tracepoints\n"
              f"cause:   no later one could be had: {error}\n"
              "fix:     put QEMU 8.1 or later on PATH", file=sys.stderr, flush=True)
        return (program,)
    return (f"{folder}/usr/bin/{program}",
            "-L", f"{folder}/usr/share/qemu", "-L", f"{folder}/usr/share/seabios")
