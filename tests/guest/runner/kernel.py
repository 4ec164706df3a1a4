"""A guest's kernel: Debian's, unpacked into a cache outside the tree, or one built from source.

The packages are never installed, so no boot loader or initramfs hook runs on the host.
"""

import re
import sys
from pathlib import Path

from support.paths import ARCH
from unpack.apt import private_apt
from unpack.cache import CACHE, SetupError, cached, output_of
from unpack.roots import merge_usr

from .built_kernel import built_kernel
from .openzfs import with_openzfs


class Kernel:
    """One series' image, modules and build tree. Downloads or builds them on first use.

    In place of a series, a folder may hold boot/vmlinuz-RELEASE, usr/lib/modules/RELEASE, a link
    from lib to usr/lib, and the build tree as usr/src/linux-headers-RELEASE.
    """

    def __init__(self, architecture, series):
        self.architecture = architecture
        self.compiled_in = None
        if series in architecture.kernels:
            self.series = series
            self.compiled_in = architecture.kernels[series].compiled_in
            self.folder = CACHE / f"linux-{series}-{architecture.name}"
            cached(self.folder, self._download)
        elif series in architecture.built_kernels:
            self.series = series
            self.folder = built_kernel(architecture, series)
        elif series in architecture.zfs_kernels:
            self.series = series
            self.folder = with_openzfs(Kernel(architecture, architecture.zfs_kernels[series]))
        elif Path(series, "usr/lib/modules").is_dir():
            self.folder = Path(series).resolve()
            self.series = self.folder.name
        else:
            raise SetupError(f"there is no kernel '{series}' for {architecture.name}\n"
                             f"fix:   give one of {', '.join(architecture.all_kernels)}, "
                             "or a folder with boot/ and usr/lib/modules/")
        (self.modules,) = (self.folder / "usr/lib/modules").iterdir()
        self.release = self.modules.name
        self.image = self.folder / f"boot/vmlinuz-{self.release}"
        self.headers = self.folder / f"usr/src/linux-headers-{self.release}"

    def __str__(self):
        return f"{self.series} {self.architecture.name}"

    def module_files(self, names):
        """The files of these modules and of what they need, in loading order."""
        plan = output_of("modprobe", "--dirname", self.folder, "--set-version", self.release,
                         "--config", "/dev/null", "--show-depends", "--all", *names)
        return list(dict.fromkeys(map(Path, re.findall(r"^insmod (\S+)", plan, re.M))))

    def _download(self, root):
        stock = self.architecture.kernels[self.series]
        with private_apt(self.architecture.name, stock.suite) as apt:
            (image,) = apt.dependencies(f"linux-image-{stock.flavour}", "linux-image-")
            release = image.removeprefix("linux-image-")
            headers = f"linux-headers-{release}"
            print(f"downloading Linux {release} to {self.folder}", file=sys.stderr, flush=True)
            # Newer suites split the image's package in several.
            parts = apt.dependencies(image, "linux-(?:base|binary|modules)-")
            apt.unpack([image, *parts, headers, *apt.dependencies(headers, "linux-headers-")], root)
            kbuild = apt.dependencies(headers, "linux-kbuild-")
        # Modules are built on the host.
        with private_apt(ARCH, stock.suite) as apt:
            apt.unpack(kbuild, root)
        merge_usr(root)
        if (vmlinuz := root / f"usr/lib/modules/{release}/vmlinuz").exists():
            (root / "boot").mkdir(exist_ok=True)
            vmlinuz.replace(root / f"boot/vmlinuz-{release}")
        makefile = root / "usr/src" / headers / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{self.folder}/usr/src/"))
        output_of("depmod", "--basedir", root, release)
