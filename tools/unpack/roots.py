"""Debian 12 roots of another architecture: one to compile against, and others for guests."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from .apt import RELEASE, private_apt
from .cache import CACHE, cached, digest

LISTS = Path(__file__).resolve().parents[2] / "packages"


def packages_of(architecture: str, *patterns: str, release: str = RELEASE) -> list[str]:
    """From the lists packages/PATTERN.txt, whose lines are as packages/install says."""
    def holds(condition: str) -> bool:
        return (condition.strip("[!]") in (architecture, release)) != condition.startswith("[!")

    lines = [line.split() for pattern in patterns for file in LISTS.glob(f"{pattern}.txt")
             for line in file.read_text().splitlines() if line and not line.startswith("#")]
    return sorted({name for name, *conditions in lines if all(map(holds, conditions))})


def libraries(architecture: str) -> list[str]:
    """What kheat and its unit tests compile and link against."""
    listed = packages_of(architecture, "build", "build-*", "test")
    return ["libc6-dev", "libstdc++-12-dev", *(name for name in listed if name.endswith("-dev"))]


def sysroot(architecture: str) -> Path:
    return unpacked_root("sysroot", architecture, libraries(architecture))


def unpacked_root(purpose: str, architecture: str, packages: list[str],
                  finish: Callable[[Path], None] = lambda _: None) -> Path:
    """The packages and all that they depend on. None of their scripts has run."""
    folder = CACHE / f"{purpose}-{architecture}-{digest(sorted(set(packages)))}"

    def fill(root: Path) -> None:
        print(f"downloading Debian's {architecture} packages to {folder}", file=sys.stderr, flush=True)
        with private_apt(architecture) as apt:
            apt.unpack_with_dependencies(packages, root)
        merge_usr(root)
        _keep_links_inside(root)
        finish(root)

    return cached(folder, fill)


def merge_usr(root: Path) -> None:
    """Some packages ship files in /lib and others in /usr/lib, which are one folder once installed."""
    for name in ("bin", "sbin", "lib"):
        if (root / name).exists():
            _move_into(root / name, root / "usr" / name)
        (root / name).symlink_to(f"usr/{name}")


def _move_into(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for child in source.iterdir():
            _move_into(child, target / child.name)
        source.rmdir()
    elif source.is_symlink() and os.path.lexists(target):
        source.unlink()
    else:
        target.parent.mkdir(exist_ok=True)
        shutil.move(source, target)


def _keep_links_inside(root: Path) -> None:
    """An absolute link would lead the cross compiler to the host's file."""
    for folder, folders, files in os.walk(root / "usr"):
        for link in (Path(folder, name) for name in folders + files):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), folder))
