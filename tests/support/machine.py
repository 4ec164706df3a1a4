"""The guest that a test file asks for, and the changes that a test may make to it."""

import collections
import contextlib
import os
from pathlib import Path

from .paths import ARCH, IN_GUEST
from .process import run

# What kheatd samples on in a guest, unless its Machine has no PMU.
GUEST_EVENT = "cycles" if ARCH == "arm64" else "cpu-clock"

KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))

# Timers and most handlers then run in threads, and locks are real-time mutexes.
PREEMPT_RT = "PREEMPT_RT" in os.uname().version


class Root(collections.namedtuple("Root", "suite packages offered", defaults=((), ()))):
    """A clean Debian that a guest boots under its own systemd. The runner then needs root.

        MACHINE = Machine(root=Root("trixie", offered=("build/kheat_*_amd64.deb", "zsh")))

    It has the essential packages, apt, systemd, kmod, python3 and the tuple `packages`, with its
    own /usr, /etc and /var under a layer in RAM. The build's bin folder is not on its PATH.

    apt's only source is a local repository, which after `apt-get update` has what is needed to
    install the tuple `offered`. Each of those is a package's name, or a pattern for .deb files that
    is absolute or relative to the checkout. `suite` may also be the absolute path of a root that
    was prepared elsewhere.
    """


class Machine(collections.namedtuple("Machine", "cpus max_cpus systemd memory_mb cmdline pmu root bare_metal "
                                                "cycles_per_instruction in_turns",
                                     defaults=(2, None, False, 2048, "", True, None, False, None, False))):
    """A guest test file sets `MACHINE = Machine(...)` unless the default will do.

    Files with equal machines share a guest, so a test undoes what it changes. A file that needs
    only some kernels also sets, for example, `KERNELS = ["6.12"]`. One that is for only
    some architectures sets `ARCHITECTURES = ["amd64"]`. Only an arm64 guest can have a `pmu`, which
    counts instructions too if `cycles_per_instruction` is a power of two. With `bare_metal`, the
    kernel is not told that it is in a virtual machine. With `in_turns`, its CPUs take turns
    on one of the host's threads, which a test needs if it switches a hot tracepoint on and off.

    A class may set a `MACHINE` of its own. With a `Root`, each class gets a fresh guest.
    """

    def __str__(self):
        return (f"{self.cpus}{f' of {self.max_cpus}' if self.max_cpus else ''} CPUs"
                f"{', systemd' if self.systemd else ''}{'' if self.pmu else ', no PMU'}"
                f"{', in turns' if self.in_turns else ''}"
                f"{f', {self.cmdline}' if self.cmdline else ''}{f', {self.root.suite}' if self.root else ''}")


def not_on(series, architecture):
    """Keeps a guest test, or a class of them, from a kernel that lacks what the test itself needs."""
    def mark(method):
        method.not_on = (series, architecture)
        return method
    return mark


def _require_guest(what):
    if not IN_GUEST:
        raise AssertionError(f"only a guest test may {what}")


class Module:
    """Loads the module built from tests/guest/modules/NAME.c, or else the kernel's own NAME."""

    def __init__(self, name, **parameters):
        _require_guest("load a module")
        self.name = name
        settings = [f"{key}={value}" for key, value in parameters.items()]
        if self.file(name).exists():
            run("insmod", self.file(name), *settings)
            self._unload = ["rmmod", name]
        else:
            run("modprobe", name, *settings)
            self._unload = ["modprobe", "--remove", name]

    @staticmethod
    def file(name):
        return Path(f"/modules/{name}.ko")

    def text_address(self):
        return int(Path(f"/sys/module/{self.name}/sections/.text").read_text(), 16)

    def unload(self):
        if Path(f"/sys/module/{self.name}").exists():
            run(*self._unload)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unload()


@contextlib.contextmanager
def overwritten(path, value, restored=None):
    """Writes to a file of the kernel's for the length of a `with` block."""
    _require_guest(f"write to {path}")
    before = restored or path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


def sysctl(name, value):
    """Sets a kernel parameter for the length of a `with` block."""
    return overwritten(Path("/proc/sys", *name.split(".")), value)


def offline_cpu(cpu):
    """Takes a CPU offline for the length of a `with` block."""
    return overwritten(Path(f"/sys/devices/system/cpu/cpu{cpu}/online"), 0)


@contextlib.contextmanager
def handler_threads_on_cpu_0():
    """On PREEMPT_RT, the threads that serve the guest's shares would preempt the code on any CPU."""
    with contextlib.ExitStack() as changes:
        for affinity in Path("/proc/irq").glob("*/smp_affinity") if PREEMPT_RT else []:
            if any(affinity.parent.glob("virtio*")):
                changes.enter_context(overwritten(affinity, 1))
        yield
