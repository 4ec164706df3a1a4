"""A stock kernel with OpenZFS added as DKMS would add it, and with the zfs and zpool commands."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from unpack.apt import RELEASE, private_apt
from unpack.cache import CACHE, cached, output_of
from unpack.roots import merge_usr

MODULES = ["spl", "zfs"]

# DKMS strips the debug data anyway, and BTF is made from it.
WITHOUT_DEBUG_DATA = ["env", "MAKEFLAGS=KCFLAGS=-g0 CONFIG_DEBUG_INFO_BTF_MODULES="]


def with_openzfs(stock):
    """The folder of a kernel that shares the files of a stock one."""
    def fill(folder):
        print(f"building OpenZFS for Linux {stock}; this takes some minutes", file=sys.stderr, flush=True)
        updates = folder / stock.modules.relative_to(stock.folder) / "updates/dkms"
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            with private_apt(stock.architecture.name, f"{RELEASE}-backports") as apt:
                libraries = apt.dependencies("zfsutils-linux", "lib(?:nvpair|uutil|zfs|zpool)")
                apt.unpack(["zfsutils-linux", *libraries], folder)
                apt.unpack(["zfs-dkms"], Path(scratch))
            merge_usr(folder)
            shutil.copytree(stock.folder / "usr", folder / "usr", symlinks=True, copy_function=os.link,
                            dirs_exist_ok=True)
            shutil.copytree(stock.folder / "boot", folder / "boot", copy_function=os.link)
            (source,) = Path(scratch).glob("usr/src/zfs-*")
            _build(stock, source)
            updates.mkdir(parents=True)
            for name in MODULES:
                output_of("strip", "--strip-debug", "-o", updates / f"{name}.ko", source / f"module/{name}.ko")
                output_of("xz", "--check=crc32", "--lzma2=dict=1MiB", updates / f"{name}.ko")
        output_of("depmod", "--basedir", folder, stock.release)

    return cached(CACHE / f"linux-{stock.release}-zfs", fill)


def _build(kernel, source):
    (common,) = kernel.headers.parent.glob("linux-headers-*-common")
    output_of(*WITHOUT_DEBUG_DATA, "./configure", "--disable-dependency-tracking", "--with-config=kernel",
              f"--with-linux={common}", f"--with-linux-obj={kernel.headers}", cwd=source)
    output_of(*WITHOUT_DEBUG_DATA, "make", "-s", f"-j{os.cpu_count()}", cwd=source)
