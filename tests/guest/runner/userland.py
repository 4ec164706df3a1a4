"""The programs that a guest runs: the host's own, or unpacked packages of another architecture."""

import sys
from pathlib import Path

from unpack.cache import output_of
from unpack.roots import libraries, packages_of, unpacked_root

# What update-alternatives would have linked.
ALTERNATIVES = {"awk": "mawk", "cc": "gcc", "c++": "g++", "which": "which.debianutils"}


def userland(architecture, more_lists=()):
    """The root that has the guest's /usr. `more_lists` name files in packages/."""
    if not architecture.is_foreign:
        return Path("/")
    packages = libraries(architecture.name) + packages_of(architecture.name, "guest", *more_lists)
    return unpacked_root("root", architecture.name, packages, _finish)


def _finish(root):
    """Does the part of the packages' scripts that tests rely on."""
    for name, program in ALTERNATIVES.items():
        if (root / "usr/bin" / program).exists():
            (root / "usr/bin" / name).symlink_to(program)
    for folder in ("etc/alternatives", "var/lib/dpkg"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    # Bytecode is the same on every architecture, and compiling it under emulation takes seconds.
    (library,) = root.glob("usr/lib/python3.*")
    output_of(sys.executable, "-m", "compileall", "-qq", "-j0", "-s", root, "-p", "/", library)
