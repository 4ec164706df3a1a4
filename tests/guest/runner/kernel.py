"""Debian's stock kernels, unpacked into a cache outside the tree.

The packages are never installed, so no boot loader or initramfs hook runs on the host.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from .cache import CACHE, filling, locked, output_of, unpack_packages

METAPACKAGES = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}


def _dependencies(package, prefix):
    listing = output_of("apt-cache", "depends", "--important", package)
    return re.findall(rf"Depends: ({prefix}\S+)", listing)


class Kernel:
    """One series' image, modules and build tree. Downloads them on first use."""

    def __init__(self, series):
        self.series = series
        self.folder = CACHE / f"linux-{series}"
        with locked(self.folder.name):
            if not self.folder.exists():
                self._download()
        (self.modules,) = (self.folder / "usr/lib/modules").iterdir()
        self.release = self.modules.name
        self.image = self.folder / f"boot/vmlinuz-{self.release}"
        self.headers = self.folder / f"usr/src/linux-headers-{self.release}"

    def module_files(self, names):
        """The files of these modules and of what they need, in loading order."""
        plan = output_of("modprobe", "--dirname", self.folder, "--set-version", self.release,
                         "--config", "/dev/null", "--show-depends", "--all", *names)
        return list(dict.fromkeys(map(Path, re.findall(r"^insmod (\S+)", plan, re.M))))

    def _download(self):
        (image,) = _dependencies(METAPACKAGES[self.series], "linux-image-")
        release = image.removeprefix("linux-image-")
        headers = f"linux-headers-{release}"
        print(f"downloading Linux {release} to {self.folder}", file=sys.stderr, flush=True)
        with filling(self.folder) as root:
            output_of("apt-get", "download", image, headers,
                      *_dependencies(headers, "linux-(?:headers|kbuild)-"), cwd=root)
            unpack_packages(root)
            # Older packages ship /lib/modules, newer ones /usr/lib/modules.
            if (root / "lib/modules").exists():
                shutil.copytree(root / "lib", root / "usr/lib", symlinks=True,
                                dirs_exist_ok=True, copy_function=os.link)
                shutil.rmtree(root / "lib")
            (root / "lib").symlink_to("usr/lib")
            makefile = root / "usr/src" / headers / "Makefile"
            makefile.write_text(makefile.read_text().replace("/usr/src/", f"{self.folder}/usr/src/"))
            output_of("depmod", "--basedir", root, release)
