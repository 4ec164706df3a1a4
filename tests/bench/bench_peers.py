"""A cold profile of two busy CPUs at 99 Hz, from start to report: kheat, perf, bpftrace, the floor.

Every tool records only the workload. The tools take turns, in a different order each round.
"""

import collections
import os
import statistics
import tempfile
import time

from support import KHEAT, WORKLOADS, Daemon, Process, Workload, usage
from support.figures import QUICK, figure, spread

HZ = 99
ROUNDS, SECONDS = (2, 5) if QUICK else (3, 20)

# `cpu` is the tool's own processes, user and system time. `bpf` is a usage.BpfTime.
Cost = collections.namedtuple("Cost", "cpu memory_mb bpf")


def measure(*command, shows="", has_bpf=False):
    """Runs a command to its end. `shows` must be in its output, or it has not done the job."""
    with Process(*command) as process:
        bpf, maps, peak = None, 0, 0
        if has_bpf:
            time.sleep(SECONDS - 0.5)
            bpf, maps = usage.bpf_time(process.pid), usage.map_mb(process.pid)
            peak = usage.status_mb(process.pid, "VmHWM")
        _, status, used = os.wait4(process.pid, 0)
        if status != 0 or shows not in process.log():
            raise SystemExit(f"error: {' '.join(process.command)} failed:\n{process.log()[-2000:]}")
        # ru_maxrss starts at the size of the parent, so it says nothing about a smaller child.
        if not has_bpf or used.ru_maxrss / 1024 > usage.status_mb(os.getpid(), "VmHWM") + 1:
            peak = used.ru_maxrss / 1024
        return Cost(used.ru_utime + used.ru_stime, peak + maps, bpf)


def floor(_):
    return measure(WORKLOADS / "empty_sampler", HZ, SECONDS, has_bpf=True)


def kheat(pid):
    with Daemon(pid=pid) as daemon:
        client = measure(KHEAT, "top", "--socket", daemon.socket, "--for", f"{SECONDS}s",
                         "--limit", 0, shows="compare_keys")
        peak = usage.status_mb(daemon.pid, "VmHWM") - usage.status_mb(daemon.pid, "VmRSS")
        return Cost(client.cpu + usage.cpu_seconds(daemon.pid), usage.memory_mb(daemon.pid) + peak,
                    usage.bpf_time(daemon.pid))


def perf(pid, *call_graph):
    with tempfile.TemporaryDirectory() as folder:
        data = f"{folder}/perf.data"
        record = measure("perf", "record", "-F", HZ, *call_graph, "--pid", pid, "--output", data,
                         "--no-buildid-cache", "--no-bpf-event", "--", "sleep", SECONDS)
        report = measure("perf", "report", "--stdio", "--input", data, shows="compare_keys")
    return Cost(record.cpu + report.cpu, max(record.memory_mb, report.memory_mb), None)


def bpftrace(pid):
    program = (f"profile:hz:{HZ} /pid == {pid}/ {{ @[kstack, ustack] = count(); }} "
               f"interval:s:{SECONDS} {{ exit(); }}")
    return measure("bpftrace", "-e", program, shows="compare_keys", has_bpf=True)


TOOLS = {
    "kheat": kheat,
    "perf -g": lambda pid: perf(pid, "-g"),
    "perf dwarf": lambda pid: perf(pid, "--call-graph", "dwarf"),
    "bpftrace": bpftrace,
    "floor": floor,
}


def main():
    costs = {name: [] for name in TOOLS}
    with usage.bpf_statistics(), Workload("mixed") as workload:
        workload.wait_for_log("ready")
        order = collections.deque(TOOLS)
        for _ in range(ROUNDS):
            for name in order:
                costs[name].append(TOOLS[name](workload.pid))
            order.rotate(2)

    print(f"{SECONDS} s of two busy CPUs at {HZ} Hz; median (least..greatest) of {ROUNDS} rounds\n")
    print(f"{'':12}{'CPU s':22}{'peak MB, with maps':22}BPF ns per sample")
    for name, runs in costs.items():
        per_sample = [1e9 * run.bpf.sampler_seconds / run.bpf.samples for run in runs if run.bpf]
        print(f"{name:12}{spread([run.cpu for run in runs]):22}"
              f"{spread([run.memory_mb for run in runs], 0):22}"
              f"{spread(per_sample, 0) if per_sample else '-'}")
    print()
    for name in ("perf -g", "perf dwarf"):
        theirs = statistics.median(run.cpu for run in costs[name])
        figure(f"kheat's CPU over that of {name}", [run.cpu / theirs for run in costs["kheat"]],
               "times", at_most=0.5)


main()
