"""Clean Debian systems in folders, with their packages really installed. All of this needs root.

    root = installed_root("trixie", ["g++", "cmake"])
    subprocess.run(command_in(root, ["cmake", "-B", build], readable=[checkout], writable=[build],
                              folder=checkout))

A guest boots such a root through `Machine(root=Root("trixie"))`: see tests/support/machine.py.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .apt import host_settings, private_apt, sources
from .cache import CACHE, SetupError, cached, digest, output_of

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


def require_root() -> None:
    if os.geteuid() != 0:
        raise SetupError("cannot use a clean Debian root\n"
                         "cause: its files belong to root and to Debian's system users\n"
                         "fix:   run this through sudo")


def installed_root(suite: str, packages: Iterable[str] = ()) -> Path:
    """Debian's essential packages, apt, and these without what they only recommend.

    It has the host's architecture and mirrors, and no package lists until `apt-get update`. The
    folder is an entry of the cache, so change only a copy of it.
    """
    require_root()
    wanted = sorted(set(packages))
    folder = CACHE / f"installed-{suite}-{digest(wanted)}"

    def fill(root: Path) -> None:
        print(f"installing Debian {suite} in {folder}", file=sys.stderr, flush=True)
        # In a namespace of its own, no mount outlives an installation that is interrupted.
        output_of("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt",
                  *(f"--include={name}" for name in wanted),
                  *(f"--aptopt={setting}" for setting in host_settings()),
                  suite, root, *sources(suite))

    return cached(folder, fill)


def command_in(root: Path, command: Sequence[str | Path], *, readable: Iterable[Path] = (),
               writable: Iterable[Path] = (), folder: Path = Path("/"), keep_changes: bool = False) -> list[str]:
    """A command line that runs `command` in the root, on this kernel and with this network.

    The host's `readable` and `writable` folders must exist, and appear at their own paths. What the
    command changes elsewhere is held in RAM and then dropped, unless `keep_changes` is set. Its
    mounts and processes end with it. It has only PATH, HOME and LANG: start it with `env` for more.
    """
    require_root()
    words: list[str | Path] = ["bwrap", "--unshare-pid", "--die-with-parent"]
    words += ["--bind", root, "/"] if keep_changes else ["--overlay-src", root, "--tmp-overlay", "/"]
    words += ["--dev", "/dev", "--proc", "/proc", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"]
    shared = dict.fromkeys(readable, "--ro-bind") | dict.fromkeys(writable, "--bind")
    # A folder comes before those inside it, which it would otherwise cover.
    for path in sorted(shared):
        words += [shared[path], path, path]
    words += ["--chdir", folder, "env", "--ignore-environment", f"PATH={PATH}", "HOME=/root", "LANG=C.UTF-8"]
    return [str(word) for word in (*words, *command)]


def repository(root: Path, suite: str, offered: Iterable[str | Path]) -> Path:
    """A flat apt repository of what the root lacks in order to install each of `offered`.

    A string is a package of the suite, which is included. A path is a .deb, which is not.
    """
    needs = sorted({need for each in offered for need in (_needs_of(each) if isinstance(each, Path) else [each])})
    status = root / "var/lib/dpkg/status"

    def fill(folder: Path) -> None:
        if needs:
            architecture = output_of("dpkg", "--print-architecture").strip()
            with private_apt(architecture, suite) as apt:
                apt.download_missing(needs, status, folder)
        (folder / "Packages").write_text(output_of("dpkg-scanpackages", ".", cwd=folder))

    return cached(CACHE / "repositories" / f"{suite}-{digest(status.read_text(), needs)}", fill)


def _needs_of(package: Path) -> list[str]:
    fields = (output_of("dpkg-deb", "--field", package, name).strip() for name in ("Pre-Depends", "Depends"))
    return [field for field in fields if field]
