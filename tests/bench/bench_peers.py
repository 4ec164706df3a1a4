"""A cold profile of two busy CPUs at 99 Hz, from start to report: kheat, perf, bpftrace, the floor.

Every tool records only the workload. The tools take turns, in a different order each round. Then
kheat and bpftrace sample it at once, to compare the time that a sample takes in BPF.
"""

import collections
import os
import re
import signal
import statistics
import tempfile
import time

from support import KHEAT, WORKLOADS, Daemon, Process, Workload, usage, wait_for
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


def stack_counter(pid, hz):
    return f"profile:hz:{hz} /pid == {pid}/ {{ @[kstack, ustack] = count(); }}"


def bpftrace(pid):
    program = f"{stack_counter(pid, HZ)} interval:s:{SECONDS} {{ exit(); }}"
    return measure("bpftrace", "-e", program, shows="compare_keys", has_bpf=True)


TOOLS = {
    "kheat": kheat,
    "perf -g": lambda pid: perf(pid, "-g"),
    "perf dwarf": lambda pid: perf(pid, "--call-graph", "dwarf"),
    "bpftrace": bpftrace,
    "floor": floor,
}


def sample_times(workload, kheat_hz, bpftrace_hz):
    """The microseconds in BPF for each sample of the workload: kheat's, then bpftrace's.

    A sample's time is mostly cache misses, which follow the load of the machine and of its host. So
    both tools watch the same seconds. The workload is stopped before and after those.
    """
    with Daemon("--frequency", kheat_hz, pid=workload.pid) as daemon:
        wait_for(lambda: any("_start" in stack for stack, _ in daemon.stacks("--for", "1s")),
                 "a whole stack")
        workload.send_signal(signal.SIGSTOP)
        with Process("bpftrace", "-e", stack_counter(workload.pid, bpftrace_hz)) as peer:
            def seconds():
                return [usage.bpf_time(tool.pid).sampler_seconds for tool in (daemon, peer)]

            def stored():
                daemon.catch_up()
                return daemon.counter("sampler.samples_in_rows")

            wait_for(lambda: usage.bpf_time(peer.pid).samples, "bpftrace to sample")
            stored_before = stored()
            before = seconds()
            workload.send_signal(signal.SIGCONT)
            time.sleep(SECONDS / 2)  # bpftrace's map holds 4,096 pairs of stacks
            workload.send_signal(signal.SIGSTOP)
            after = seconds()
            peer.send_signal(signal.SIGINT)
            peer.wait()
            samples = (stored() - stored_before,
                       sum(map(int, re.findall(r"\]: (\d+)$", peer.log(), re.M))))
    workload.send_signal(signal.SIGCONT)
    return [1e6 * (end - start) / count for start, end, count in zip(before, after, samples)]


def main():
    costs = {name: [] for name in TOOLS}
    with usage.bpf_statistics(), Workload("mixed") as workload:
        workload.wait_for_log("ready")
        order = collections.deque(TOOLS)
        for _ in range(ROUNDS):
            for name in order:
                costs[name].append(TOOLS[name](workload.pid))
            order.rotate(2)
        # At one frequency, the same tool would always run second, with a warm cache.
        rates = [(HZ - 2, HZ + 2), (HZ + 2, HZ - 2)]
        pairs = [sample_times(workload, *rates[turn % 2]) for turn in range(ROUNDS)]

    print(f"{SECONDS} s of two busy CPUs at {HZ} Hz; median (least..greatest) of {ROUNDS} rounds\n")
    print(f"{'':12}{'CPU s':22}{'peak MB, with maps':22}BPF ns per sample")
    for name, runs in costs.items():
        per_sample = [1e9 * run.bpf.sampler_seconds / run.bpf.samples for run in runs if run.bpf]
        print(f"{name:12}{spread([run.cpu for run in runs]):22}"
              f"{spread([run.memory_mb for run in runs], 0):22}"
              f"{spread(per_sample, 0) if per_sample else '-'}")
    print()
    for name in "perf -g", "perf dwarf":
        theirs = statistics.median(run.cpu for run in costs[name])
        figure(f"kheat's CPU over that of {name}", [run.cpu / theirs for run in costs["kheat"]],
               "times", at_most=0.33)
    figure("BPF time for a sample, side by side: kheat", [own for own, _ in pairs], "µs", digits=1)
    figure("  bpftrace", [theirs for _, theirs in pairs], "µs", digits=1)
    figure("  kheat's over bpftrace's", [own / theirs for own, theirs in pairs], "times", at_most=0.9)


main()
