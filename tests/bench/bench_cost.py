"""What a running kheatd costs at 99 Hz with its default configuration, and how soon it answers.

It records only processes that this script starts, so "idle" means that those are.
"""

import collections
import contextlib
import statistics
import time

from support import WORKLOADS, Daemon, Process, Workload, kheat, usage
from support.figures import QUICK, figure

ROUNDS, SECONDS = (3, 8) if QUICK else (3, 30)
BUSY_CPUS = 2

# Long enough for the files of a new workload to be read, which is not a steady cost.
SETTLING_SECONDS = 2

LOADS = {
    "busy": [("mixed", BUSY_CPUS)],
    "BPF churn": [("mixed", BUSY_CPUS), ("bpf_churn", 2000, 50)],
    "process churn": [("mixed", BUSY_CPUS), ("spawner", 200, "true")],
}

# In percent of one CPU, and a count per second.
Rate = collections.namedtuple("Rate", "processes bpf samples")


@contextlib.contextmanager
def running(load):
    with contextlib.ExitStack() as stack:
        for workload in LOADS[load]:
            stack.enter_context(Workload(*workload)).wait_for_log("ready")
        time.sleep(SETTLING_SECONDS)
        yield


def rate_of(pid, seconds):
    def totals():
        bpf = usage.bpf_time(pid)
        return 100 * usage.cpu_seconds(pid), 100 * bpf.seconds, bpf.samples

    before = totals()
    time.sleep(seconds)
    return Rate(*((after - start) / seconds for start, after in zip(before, totals())))


def floor_percent_per_sample():
    with Process(WORKLOADS / "empty_sampler", 99, 60) as sampler:
        time.sleep(2)
        bpf = usage.bpf_time(sampler.pid)
    return 100 * bpf.seconds / bpf.samples


def timed(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def steady_cost(daemon):
    with running("busy"):
        floor = floor_percent_per_sample()
    rates = {load: [] for load in LOADS}
    for _ in range(ROUNDS):
        for load in LOADS:
            with running(load):
                rates[load].append(rate_of(daemon.pid, SECONDS))

    def above_floor(load):
        return [rate.processes + rate.bpf - floor * rate.samples for rate in rates[load]]

    print(f"median (least..greatest) of {ROUNDS} rounds of {SECONDS} s\n")
    figure("all CPU above the floor, per busy CPU", [each / BUSY_CPUS for each in above_floor("busy")],
           "%", at_most=0.2, digits=3)
    figure("  of which in BPF", [rate.bpf / BUSY_CPUS for rate in rates["busy"]], "%", digits=3)
    quiet = statistics.median(above_floor("busy"))
    figure("50 BPF loads a second, 2,000 loaded: over quiet",
           [each / quiet for each in above_floor("BPF churn")], "times", at_most=2)
    figure("200 short processes a second: over quiet",
           [each / quiet for each in above_floor("process churn")], "times", at_most=2)


def idle_cost():
    """A daemon of its own, so that it has neither this script's files nor a load's remains to see to."""
    with Process("sleep", "infinity") as sleeper, Daemon(pid=sleeper.pid) as daemon:
        time.sleep(SETTLING_SECONDS)
        rates = [rate_of(daemon.pid, SECONDS).processes for _ in range(ROUNDS)]
    figure("the daemon and its children, idle", rates, "%", at_most=0.05, digits=3)


def footprint(daemon):
    figure("resident memory of the daemon", usage.status_mb(daemon.pid, "VmRSS"), "MB", 30, digits=1)
    figure("all memory: daemon, children, maps and rings", usage.memory_mb(daemon.pid), "MB", 40,
           digits=1)
    figure("  of which in BPF maps", usage.map_mb(daemon.pid), "MB", digits=1)


def footprint_without_runtime():
    """The other daemon records this script too, and so holds what Python's frames take."""
    with Workload("mixed", BUSY_CPUS) as workload, Daemon(pid=workload.pid) as daemon:
        time.sleep(SECONDS)
        daemon.kheat("top")
        figure("all memory, with no runtime", usage.memory_mb(daemon.pid), "MB", 30, digits=1)


def answer_times(daemon):
    with Workload("mixed", 1) as workload:
        first = ["top", "--standalone", "--pid", workload.pid, "--for", "1s"]
        figure("start to first answer, the first window included",
               [timed(lambda: kheat(*first)) for _ in range(3)], "s", at_most=1.2)
        figure("kheat top, from exec to exit",
               [1000 * timed(lambda: daemon.kheat("top")) for _ in range(21)], "ms", 20, digits=1)


def row_sharing():
    with Workload("mixed", BUSY_CPUS) as workload:
        for frequency in (99, 999):
            with Daemon("--frequency", frequency, pid=workload.pid) as daemon:
                # For 5 s after a BPF load, its own included, the daemon shares no kernel rows.
                time.sleep(6)
                before = daemon.json("status")["counters"]
                time.sleep(min(SECONDS, 10))
                after = daemon.json("status")["counters"]
            samples, rows = (after[name] - before[name]
                             for name in ("sampler.samples_in_rows", "sampler.rows"))
            figure(f"samples per row at {frequency} Hz", samples / rows, "")


def main():
    with usage.bpf_statistics(), Daemon() as daemon:
        steady_cost(daemon)
        with running("busy"):
            footprint(daemon)
        answer_times(daemon)
    footprint_without_runtime()
    idle_cost()
    row_sharing()


main()
