"""The programs that a guest runs: the host's own, unpacked ones of another architecture, or a clean Debian."""

import dataclasses
import glob
import sys
from pathlib import Path

from support.paths import ROOT
from unpack.cache import SetupError, output_of
from unpack.installed import installed_root, repository, require_root
from unpack.roots import libraries, packages_of, unpacked_root

# What update-alternatives would have linked.
ALTERNATIVES = {"awk": "mawk", "cc": "gcc", "c++": "g++", "which": "which.debianutils"}

# What a clean root needs in order to boot, load modules and run tests.
BOOTABLE = ("kmod", "python3", "systemd")


@dataclasses.dataclass(frozen=True)
class Userland:
    root: Path
    installed: bool = False  # The guest takes all of /etc and /var too, and not only /usr.
    repository: Path | None = None  # apt's only source, in an installed root.


def clean_debian(architecture, root):
    """For a Machine's Root."""
    if architecture.is_foreign:
        raise SetupError(f"cannot boot {root.suite} in an {architecture.name} guest\n"
                         "cause: packages can be installed only for the host's architecture\n"
                         "fix:   leave out --arch")
    require_root()
    if Path(root.suite).is_absolute():
        if root.packages or root.offered:
            raise SetupError(f"cannot add packages to {root.suite}\ncause: it is a folder, and is booted as it is\n"
                             "fix:   name a suite, such as trixie")
        return Userland(Path(root.suite), installed=True)
    folder = installed_root(root.suite, [*BOOTABLE, *root.packages])
    offered = [each for name in root.offered for each in (_files(name) if name.endswith(".deb") else [name])]
    return Userland(folder, installed=True, repository=repository(folder, root.suite, offered))


def _files(pattern):
    files = [ROOT / name for name in glob.glob(pattern, root_dir=ROOT)]
    if not files:
        raise SetupError(f"cannot offer {pattern} to the guest\ncause: there is no such file\n"
                         "fix:   run ./dev package")
    return files


def userland(architecture, more_lists=()):
    """For any other machine. `more_lists` name files in packages/."""
    if not architecture.is_foreign:
        return Userland(Path("/"))
    packages = libraries(architecture.name) + packages_of(architecture.name, "guest", *more_lists)
    return Userland(unpacked_root("root", architecture.name, packages, _finish))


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
