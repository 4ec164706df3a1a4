"""Small kernels built from Debian's source, for what no stock kernel has."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from support.paths import ARCH
from unpack.apt import private_apt
from unpack.cache import CACHE, SetupError, cached, digest, output_of

SOURCE_PACKAGE = "linux-source-6.12"
CONFIGS = Path(__file__).with_name("kernels")


def built_kernel(architecture, series):
    """The folder of a kernel that has the options in common.config and SERIES.config, and no others."""
    wanted = [line for name in ("common", series)
              for line in (CONFIGS / f"{name}.config").read_text().splitlines() if line.startswith("CONFIG_")]

    def fill(folder):
        print(f"building Linux {series}; this takes some minutes", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            build = _Build(architecture, Path(scratch))
            build.configure([*wanted, f'CONFIG_LOCALVERSION="-{series.partition("-")[2]}"'])
            build.make(architecture.kbuild_image, "modules")
            build.install(folder)

    return cached(CACHE / f"linux-{series}-{digest(SOURCE_PACKAGE, wanted)}", fill)


class _Build:
    def __init__(self, architecture, scratch):
        self.architecture = architecture
        self.source = scratch / SOURCE_PACKAGE
        self.objects = scratch / "objects"
        with private_apt(ARCH) as apt:
            apt.unpack([SOURCE_PACKAGE], scratch)
        output_of("tar", "-xf", scratch / f"usr/src/{SOURCE_PACKAGE}.tar.xz", "-C", scratch)

    def make(self, *arguments):
        output_of("make", "-s", f"-j{os.cpu_count()}", "-C", self.source, f"O={self.objects}",
                  *self.architecture.kbuild_settings, *arguments)

    def configure(self, wanted):
        config = self.source.with_name("wanted.config")
        config.write_text("".join(f"{line}\n" for line in wanted))
        self.make(f"KCONFIG_ALLCONFIG={config}", "allnoconfig")
        # Kconfig silently drops an option whose dependencies are not met.
        dropped = set(wanted) - set((self.objects / ".config").read_text().splitlines())
        if dropped:
            raise SetupError(f"the kernel's configuration lacks {', '.join(sorted(dropped))}\n"
                             f"fix:   add what they depend on to its file in {CONFIGS}")

    def install(self, folder):
        """Keeps the image, and what is needed to build modules for it."""
        release = (self.objects / "include/config/kernel.release").read_text().strip()
        image = f"arch/{self.architecture.kbuild_arch}/boot/{self.architecture.kbuild_image}"
        (folder / "boot").mkdir()
        shutil.copy(self.objects / image, folder / f"boot/vmlinuz-{release}")
        (folder / "lib").symlink_to("usr/lib")
        self.make(f"INSTALL_MOD_PATH={folder / 'usr'}", "modules_install")
        (folder / f"usr/lib/modules/{release}/build").unlink()
        # With another CC than the host's, the script would build the tools for the guest.
        self.make("run-command",
                  f"KBUILD_RUN_COMMAND=CC=$(HOSTCC) {self.source}/scripts/package/install-extmod-build "
                  f"{folder}/usr/src/linux-headers-{release}")
