"""What a running process and its children cost, as the kernel reports it."""

import collections
import contextlib
import os
import re
import time
from pathlib import Path

from .paths import ARCH

MB = 1 << 20
BPF_PROG_TYPE_PERF_EVENT = 7

BpfTime = collections.namedtuple("BpfTime", "seconds sampler_seconds samples")


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found += map(int, (task / "children").read_text().split())
    return found


def cpu_seconds(pid):
    """Of the process and its children, living or reaped. The living count to the nanosecond."""
    reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    # The id that clock_getcpuclockid(3) returns.
    own = time.clock_gettime((~pid << 3) | 2)
    return own + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children(pid)))


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def bpf_objects(pid, kind):
    """The numeric fdinfo fields of each "prog", "map" or "link" that the process holds."""
    objects = {}
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            text = file.read_text()
            if f"\n{kind}_type:" in text:
                fields = {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)$", text, re.M)}
                objects[fields[f"{kind}_id"]] = fields
    return objects.values()


def bpf_time(pid):
    """Of the process's BPF programs. It advances only inside `bpf_statistics`."""
    programs = bpf_objects(pid, "prog")
    samplers = [each for each in programs if each["prog_type"] == BPF_PROG_TYPE_PERF_EVENT]
    return BpfTime(sum(each["run_time_ns"] for each in programs) / 1e9,
                   sum(each["run_time_ns"] for each in samplers) / 1e9,
                   sum(each["run_cnt"] for each in samplers))


@contextlib.contextmanager
def bpf_statistics():
    """Has the kernel time BPF programs. Unlike the sysctl, this ends when its process does."""
    import ctypes
    sys_bpf, enable_stats = {"amd64": 321, "arm64": 280}[ARCH], 32
    run_time = ctypes.c_uint32(0)
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.syscall(sys_bpf, enable_stats, ctypes.byref(run_time), ctypes.sizeof(run_time))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "BPF_ENABLE_STATS failed")
    try:
        yield
    finally:
        os.close(descriptor)


def status_mb(pid, field):
    """A size in /proc/PID/status, such as VmRSS or VmHWM."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def map_mb(pid):
    return sum(each["memlock"] for each in bpf_objects(pid, "map")) / MB


def memory_mb(pid):
    """Resident memory, the children's private memory, BPF maps and perf rings, each counted once."""
    kilobytes = 0
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
        if "bpf-map" not in mapping:
            field = "Size" if "[perf_event]" in mapping else "Rss"
            kilobytes += int(re.search(rf"^{field}:\s+(\d+)", mapping, re.M)[1])
    for child in children(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            rollup = Path(f"/proc/{child}/smaps_rollup").read_text()
            kilobytes += sum(map(int, re.findall(r"^Private_\w+:\s+(\d+)", rollup, re.M)))
    return kilobytes / 1024 + map_mb(pid)
