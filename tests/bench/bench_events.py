"""What --event and kheat locks add to a workload, and their answers beside perf's.

Both tools are limited to the workload's process.
"""

import contextlib
import os
import signal
import statistics
import subprocess
import sys

from support import KHEAT, ROOT, WORKLOADS, Daemon, Process, Workload, row, run, wait_for
from support.events import counted_by_perf
from support.figures import QUICK, figure
from support.usage import bpf_objects, bpf_statistics

sys.path.append(str(ROOT / "tools"))

from built_perf import built_perf  # noqa: E402

ROUNDS = 2 if QUICK else 5
OCCURS = WORKLOADS / "occurs"
GETPPID = "syscalls:sys_enter_getppid"


def started(kind, **options):
    return Workload("occurs", kind, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)


def nanoseconds_each(workload, runs):
    times = []
    for _ in range(runs):
        workload.popen.stdin.write(b"\n")
        times.append(float(workload.popen.stdout.readline()))
    return statistics.median(times)


@contextlib.contextmanager
def following(daemon, counter, *arguments):
    with Process(KHEAT, "--socket", daemon.socket, *arguments, "--follow") as follower:
        follower.wait_until(lambda: daemon.counter(counter), "the trace")
        yield
    wait_for(lambda: not daemon.counter(counter), "the trace to end")


def totals():
    with Daemon() as daemon:
        for title, event, target, arguments in [("counted", "page-faults", 2, ("faults", 3000, 1000)),
                                                ("counted", "context-switches", 2, ("naps", 1000, 1000)),
                                                ("sampled", "page-faults", 10, ("faults", 1000000)),
                                                ("sampled", "context-switches", 10, ("naps", 20000))]:
            top = daemon.json("top", "-e", event, "--by", "comm", "--", OCCURS, *arguments)
            error = row(top, "occurs")["self_count"] / counted_by_perf(event, OCCURS, *arguments) - 1
            figure(f"{event}, {title}: off perf stat by", 100 * abs(error), "%", at_most=target)


def cost_of_event(kind, event, runs):
    plain, added = [], []
    with started(kind, cpu=os.cpu_count() - 1) as workload, Daemon(pid=workload.pid) as daemon:
        for _ in range(ROUNDS):
            plain.append(nanoseconds_each(workload, runs))
            with following(daemon, "trace.events.attached", "top", "-e", event):
                added.append(nanoseconds_each(workload, runs) - plain[-1])
    figure(f"{event}, untraced", plain, "ns", digits=0)
    figure("  added by --event", added, "ns", digits=0)


def time_in_bpf(tool, workload):
    """The kernel's own time for the two programs that run most, in nanoseconds a wait."""
    def runs():
        return {each["prog_id"]: (each["run_cnt"], each["run_time_ns"]) for each in bpf_objects(tool.pid, "prog")}

    with bpf_statistics():
        before = runs()
        nanoseconds_each(workload, 1)
        begins, ends = sorted(((count - before[program][0], time - before[program][1])
                               for program, (count, time) in runs().items() if program in before), reverse=True)[:2]
    return (begins[1] + ends[1]) / ends[0]


def cost_of_locks():
    perf = built_perf()
    plain, ours, theirs, our_programs, their_programs = [], [], [], [], []
    with started("maps") as workload, Daemon(pid=workload.pid) as daemon:
        @contextlib.contextmanager
        def under_perf(*options):
            with Process(perf, "lock", "contention", "-b", "-p", workload.pid, "-x", ";", *options) as peer:
                peer.wait_until(lambda: len(bpf_objects(peer.pid, "link")) >= 2, "perf to attach")
                yield peer
                peer.stop(signal.SIGINT)
                peer.lines = [[field.strip() for field in line.split(";")] for line in peer.log().splitlines()
                              if line[:1].isdigit()]

        for _ in range(ROUNDS):
            plain.append(nanoseconds_each(workload, 1))
            with under_perf() as peer:
                theirs.append(nanoseconds_each(workload, 1) - plain[-1])
                their_programs.append(time_in_bpf(peer, workload))
            with following(daemon, "trace.locks.attached", "locks"):
                ours.append(nanoseconds_each(workload, 1) - plain[-1])
                our_programs.append(time_in_bpf(daemon, workload))
        # Both at once, so that they see the same waits.
        with following(daemon, "trace.locks.attached", "locks"), under_perf("-l") as peer:
            since = daemon.catch_up()
            nanoseconds_each(workload, 3)
            daemon.catch_up()
            rows = daemon.json("locks", "--lock", "mmap_lock", "--since", since)["rows"]
    figure("a contended mmap and munmap, untraced", plain, "ns", digits=0)
    figure(f"  added by {run(perf, '--version').stdout.strip()}", theirs, "ns", digits=0)
    figure("  added by kheat locks", ours, "ns", digits=0)
    figure("BPF time of a wait, in perf", their_programs, "ns", digits=0)
    figure("  in kheat locks", our_programs, "ns", digits=0)
    count, total = next(map(int, line[:2]) for line in peer.lines if "mmap_lock" in line)
    figure("waits for mmap_lock, by perf", count, "", digits=0)
    figure("  by kheat locks", sum(each["count"] for each in rows), "", digits=0)
    figure("their time, by perf", total / 1e6, "ms", digits=0)
    figure("  by kheat locks", sum(each["total_ms"] for each in rows), "ms", digits=0)


if __name__ == "__main__":
    totals()
    cost_of_event("calls", GETPPID, 101)
    cost_of_event("faults", "page-faults", 11)
    cost_of_locks()
