"""A root with the oldest libraries that the packages support, laid out as on RHEL 9.

No root of Ubuntu or RHEL is needed. conda-forge has glibc 2.34, GCC 11's libstdc++, elfutils 0.186 and a
libcurl without symbol versions. The rest is Debian 11's, which is as old as the oldest target or older.
"""

import os
import shutil
import tempfile
from pathlib import Path

from unpack.apt import private_apt
from unpack.cache import cached, digest
from unpack.conda import install_from_conda
from unpack.roots import merge_usr, packages_of

WITH_DEPENDENCIES = ["libcurl=7.76.1", "libgcc-ng=11.1", "libstdcxx-ng=11.1", "zlib=1.2.11"]
ALONE = ["elfutils=0.186", "sysroot_linux-64=2.34"]


def oldest_root(link):
    """Makes `link` lead to the root. Both are in one folder, which a guest must be able to see."""
    debian = packages_of("amd64", "oldest")
    root = link.with_name(f"{link.name}-{digest(debian, Path(__file__).read_text())}")
    cached(root, lambda folder: _fill(folder, debian))
    link.unlink(missing_ok=True)
    link.symlink_to(root.name)
    return root


def _fill(root, debian):
    with private_apt("amd64", "bullseye") as apt:
        apt.unpack_with_dependencies(debian, root)
    merge_usr(root)
    shutil.rmtree(root / "lib64")
    (root / "lib64").symlink_to("usr/lib64")
    shutil.rmtree(root / "usr/share/terminfo", ignore_errors=True)
    (root / "usr/lib/terminfo").rename(root / "usr/share/terminfo")

    with tempfile.TemporaryDirectory(prefix="kheat-conda-") as scratch:
        solved, alone = Path(scratch, "solved"), Path(scratch, "alone")
        install_from_conda(solved, WITH_DEPENDENCIES)
        install_from_conda(alone, ALONE, with_dependencies=False)
        glibc = alone / "x86_64-conda-linux-gnu/sysroot"
        shutil.copytree(glibc / "usr/lib/locale/C.utf8", root / "usr/lib/locale/C.utf8")
        # This glibc looks only in /usr/lib64. The first folder that has a soname provides it.
        (root / "usr/lib64").mkdir()
        for folder in (glibc / "lib64", alone / "lib", solved / "lib", root / "usr/lib/x86_64-linux-gnu"):
            for library in folder.glob("*.so.*"):
                if library.is_file() and not os.path.lexists(copy := root / "usr/lib64" / library.name):
                    shutil.copy(library, copy)
    shutil.rmtree(root / "usr/lib/x86_64-linux-gnu")
