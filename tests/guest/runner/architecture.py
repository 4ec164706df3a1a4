"""What differs between the architectures that a guest can have."""

import dataclasses

from support.paths import ARCH, BUILD


@dataclasses.dataclass(frozen=True)
class StockKernel:
    flavour: str  # Its metapackage, less "linux-image-".
    suite: str = "bookworm"
    compiled_in: str | None = None  # The suite whose tools build its modules, if the host's are too old.


@dataclasses.dataclass(frozen=True)
class Architecture:
    name: str  # Debian's.
    triplet: str  # What its compilers' names start with.
    kernels: dict  # A StockKernel for each series. The first is the default.
    built_kernels: tuple  # The series that are built from source. Each has a kernels/SERIES.config.
    zfs_kernels: dict  # For each series that has OpenZFS, the stock series that it is added to.
    kbuild_arch: str
    kbuild_image: str
    qemu: str
    qemu_packages: tuple
    board: tuple  # QEMU's options.
    cpu: str
    cmdline: str

    @property
    def is_foreign(self):
        return self.name != ARCH

    @property
    def all_kernels(self):
        return [*self.kernels, *self.built_kernels, *self.zfs_kernels]

    @property
    def kbuild_settings(self):
        return [f"ARCH={self.kbuild_arch}", f"CROSS_COMPILE={self.triplet}-"]

    @property
    def build(self):
        """The folder with the programs for such a guest."""
        return BUILD / self.name if self.is_foreign else BUILD


AMD64 = Architecture(
    name="amd64",
    triplet="x86_64-linux-gnu",
    kernels={"6.1": StockKernel("amd64"), "6.12": StockKernel("6.12-amd64"),
             "5.10": StockKernel("amd64", "bullseye"), "6.12-rt": StockKernel("6.12-rt-amd64"),
             "newest": StockKernel("amd64", "trixie-backports", compiled_in="trixie")},
    built_kernels=("6.12-fp",),
    zfs_kernels={"6.12-zfs": "6.12"},
    kbuild_arch="x86",
    kbuild_image="bzImage",
    qemu="qemu-system-x86_64",
    qemu_packages=("qemu-system-x86", "qemu-system-data", "seabios"),
    board=(),
    # Five-level paging makes every emulated TLB miss dearer.
    cpu="max,la57=off",
    # khugepaged runs at nice 19. A preemptible kernel on a busy host can leave it inside an RCU read
    # section behind a spinner for so long that RCU reports a stall.
    cmdline="console=ttyS0 no_timer_check tsc=reliable transparent_hugepage=madvise")

ARM64 = Architecture(
    name="arm64",
    triplet="aarch64-linux-gnu",
    kernels={"6.12": StockKernel("6.12-arm64"), "6.1": StockKernel("arm64"),
             "6.12-16k": StockKernel("6.12-arm64-16k"), "5.10": StockKernel("arm64", "bullseye")},
    built_kernels=("6.12-nmi",),
    zfs_kernels={},
    kbuild_arch="arm64",
    kbuild_image="Image",
    qemu="qemu-system-aarch64",
    qemu_packages=("qemu-system-arm", "qemu-system-data"),
    board=("-machine", "virt,gic-version=3"),
    # Pointer authentication by QEMU's own cheap hash. The rest would only slow emulation.
    cpu="max,pauth-impdef=on,sve=off,sme=off,lpa2=off",
    # The kernel would take emulation for a slow interrupt handler, and throttle the counter.
    # Only 6.12-nmi has pseudo-NMIs to turn on.
    cmdline="console=ttyAMA0 sysrq_always_enabled sysctl.kernel.perf_cpu_time_max_percent=0 "
            "irqchip.gicv3_pseudo_nmi=1")

ARCHITECTURES = {each.name: each for each in (AMD64, ARM64)}
