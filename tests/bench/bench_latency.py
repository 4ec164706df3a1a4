"""What tracing waits adds to a context switch, beside libbpf-tools' offcputime.

Two threads on one CPU pass a byte through pipes. Both tracers are limited to that process. Its waits
are brief, so they get no stack. With a threshold of 0 each gets one, as every long wait does.
"""

import os
import statistics
import subprocess

from support import KHEAT, Daemon, Process, Workload, wait_for
from support.figures import QUICK, figure
from support.usage import bpf_objects, bpf_statistics

ROUNDS = 2 if QUICK else 5
SECONDS = 0.1


def measure(workload):
    """The best of several short runs: whatever else the machine does can only add time."""
    runs = []
    for _ in range(5):
        workload.popen.stdin.write(b"\n")
        runs.append(float(workload.popen.stdout.readline()))
    return min(runs)


def time_in_bpf(daemon, workload):
    """The kernel's own time for the busiest program, that of sched_switch, in nanoseconds a run."""
    def totals():
        return {each["prog_id"]: (each["run_time_ns"], each["run_cnt"]) for each in bpf_objects(daemon.pid, "prog")}

    measure(workload)  # its tables are loaded meanwhile
    with bpf_statistics():
        before = totals()
        measure(workload)
        time, runs = max((time - before[program][0], runs - before[program][1])
                         for program, (time, runs) in totals().items() if program in before)
    return time / runs


def under_kheat(daemon, measurement, *options):
    with Process(KHEAT, "--socket", daemon.socket, "latency", "--follow", *options) as follower:
        follower.wait_until(lambda: daemon.counter("trace.latency.attached"), "the trace")
        result = measurement()
    wait_for(lambda: not daemon.counter("trace.latency.attached"), "the trace to end")
    return result


def under_offcputime(workload):
    with Process("/usr/sbin/offcputime", "-p", workload.pid) as peer:
        # It reads every kernel symbol before it attaches.
        peer.wait_until(lambda: bpf_objects(peer.pid, "link"), "offcputime to attach")
        return measure(workload)


def main():
    plain, idle, ours, theirs, brief, long = [], [], [], [], [], []
    with Workload("waits", "ping-pong", SECONDS, cpu=os.cpu_count() - 1, bufsize=0,
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE) as workload:
        for _ in range(ROUNDS):
            plain.append(measure(workload))
            theirs.append(under_offcputime(workload) - plain[-1])
            with Daemon(pid=workload.pid) as daemon:
                idle.append(measure(workload) - plain[-1])
                ours.append(under_kheat(daemon, lambda: measure(workload)) - plain[-1])
                brief.append(under_kheat(daemon, lambda: time_in_bpf(daemon, workload)))
                long.append(under_kheat(daemon, lambda: time_in_bpf(daemon, workload), "--threshold", "0s"))
    figure("a context switch, untraced", plain, "ns", digits=0)
    figure("added by kheatd while nobody asks", idle, "ns", digits=0)
    figure("added by offcputime", theirs, "ns", digits=0)
    figure("added by kheat latency", ours, "ns", at_most=statistics.median(theirs) / 2, digits=0)
    figure("BPF time of a switch between brief waits", brief, "ns", digits=0)
    figure("BPF time of a switch between waits with stacks", long, "ns", digits=0)


if __name__ == "__main__":
    main()
