"""All that a busy CPU loses to each profiler, the sampling interrupt included.

At 99 Hz the loss is hidden by the host's noise. So each tool first samples at a high rate, between two
runs without it, which gives the loss for each sample. Caches are warm at that rate, which makes
a BPF program several times quicker. So each tool then runs at its real rate, and what the kernel can
time there, its BPF programs and its processes, replaces the same parts of the first measurement.

Every tool records only the workload.
"""

import collections
import contextlib
import statistics
import struct
import tempfile
import time

from support import WORKLOADS, Daemon, Process, Workload, usage
from support.figures import QUICK, figure, spread

HIGH_HZ = 4000
BUSY_CPUS = 2
ROUNDS, REAL_SECONDS = (3, 5) if QUICK else (7, 10)
SLICE_SECONDS = 0.6
# The calm rate of frequency = "auto".
CALM_HZ = 18.6

# Each per second. `work` is in the workload's own unit, and the others are CPU seconds.
Rates = collections.namedtuple("Rates", "work processes bpf")


@contextlib.contextmanager
def floor(_, hz):
    with Process(WORKLOADS / "empty_sampler", hz, 600) as process:
        yield process


@contextlib.contextmanager
def kheat(pid, hz):
    with Daemon("--frequency", hz, pid=pid) as daemon:
        # Unwind tables are loaded by then.
        daemon.catch_up()
        yield daemon


def perf(*call_graph):
    @contextlib.contextmanager
    def record(pid, hz):
        with tempfile.TemporaryDirectory() as folder, Process(
                "perf", "record", "-F", hz, *call_graph, "--pid", pid, "--output", f"{folder}/perf.data",
                "--no-buildid-cache", "--no-bpf-event", "--", "sh", "-c", "echo ready; exec sleep 600") as process:
            process.wait_for_log("ready")
            yield process
    return record


@contextlib.contextmanager
def bpftrace(pid, hz):
    program = (f'profile:hz:{hz} /pid == {pid}/ {{ @[kstack, ustack] = count(); }} '
               'interval:ms:100 /!@said/ { @said = 1; printf("%s\\n", "ready"); }')
    with Process("bpftrace", "-B", "none", "-e", program) as process:
        process.wait_for_log("ready")
        yield process


TOOLS = {"floor": floor, "kheat": kheat, "perf -g": perf("-g"),
         "perf dwarf": perf("--call-graph", "dwarf"), "bpftrace": bpftrace}


@contextlib.contextmanager
def workload_with_progress(*command):
    """Gives its pid, and a function that measures it, and a tool if there is one, for some seconds."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.truncate(8)

        def totals(tool):
            file.seek(0)
            own = (usage.cpu_seconds(tool.pid), usage.bpf_time(tool.pid).seconds) if tool else (0, 0)
            return *struct.unpack("Q", file.read(8)), *own, time.monotonic()

        def measure(seconds, tool=None):
            *before, began = totals(tool)
            time.sleep(seconds)
            *after, ended = totals(tool)
            return Rates(*((late - early) / (ended - began) for early, late in zip(before, after)))

        with Workload(*command, file.name) as workload:
            workload.wait_for_log("ready")
            yield workload.pid, measure


def at_high_rate(pid, measure, rounds):
    """For each tool and round: the share of its work that the workload lost, and the tool's Rates."""
    results = {name: [] for name in TOOLS}
    for _ in range(rounds):
        for name, tool in TOOLS.items():
            before = measure(SLICE_SECONDS)
            with tool(pid, HIGH_HZ) as process:
                time.sleep(0.2)
                during = measure(2 * SLICE_SECONDS, process)
            time.sleep(0.2)
            results[name].append((1 - 2 * during.work / (before.work + measure(SLICE_SECONDS).work), during))
    return results


def micros(shares):
    """Shares of a CPU at the high rate, as microseconds for each sample."""
    return [1e6 * share / HIGH_HZ for share in shares]


def spinner():
    print(f"what a spinner that times its own interruptions loses, at {HIGH_HZ} Hz\n")
    with workload_with_progress("interruptions") as (pid, measure):
        for name, rounds in at_high_rate(pid, measure, 3).items():
            figure(name, micros(lost for lost, _ in rounds), "µs a sample", digits=1)


def at_real_rate(tool, pid, measure):
    with tool(pid, 99) as process:
        time.sleep(2)
        return measure(REAL_SECONDS, process)


def while_calm(pid, measure):
    """kheat's Rates with frequency = "auto", and the share of that time at the calm rate."""
    with kheat(pid, "auto") as daemon:
        def seconds():
            return daemon.json("status")["auto_rate"]["seconds"]
        daemon.wait_until(lambda: seconds()["calm"] > 0, "the calm rate", interval=1)
        before = seconds()
        # Long enough to hold what history does once a minute.
        rates = measure(6 * REAL_SECONDS, daemon)
        passed = {level: total - before[level] for level, total in seconds().items()}
    return rates, passed["calm"] / sum(passed.values())


def mixed():
    with workload_with_progress("mixed", BUSY_CPUS) as (pid, measure):
        high = at_high_rate(pid, measure, ROUNDS)
        real = {name: at_real_rate(tool, pid, measure) for name, tool in TOOLS.items()}
        calm, calm_share = while_calm(pid, measure)

    # The interrupt, the caches that it spoils, and for perf the kernel's writing of the sample.
    untimed = {name: micros(lost - (rates.processes + rates.bpf) / BUSY_CPUS for lost, rates in rounds)
               for name, rounds in high.items()}

    def percent(name, hz, rates):
        """Of each busy CPU: in all, untimed, in BPF and in processes."""
        parts = [statistics.median(untimed[name]) * hz / 1e4, 100 * rates.bpf / BUSY_CPUS,
                 100 * rates.processes / BUSY_CPUS]
        return [sum(parts), *parts]

    print(f"\nwhat mixed loses: µs a sample at {HIGH_HZ} Hz, median (least..greatest) of {ROUNDS} rounds,\n"
          "and then percent of each busy CPU at 99 Hz\n")
    print(f"{'':14}{'in all':22}{'untimed':22}{'in all':>8}{'untimed':>9}{'BPF':>9}{'processes':>11}")
    rows = [(name, name, percent(name, 99, real[name])) for name in TOOLS]
    rows.append(("kheat, auto", "kheat", percent("kheat", CALM_HZ * calm_share + 99 * (1 - calm_share), calm)))
    for title, name, (whole, interrupt, bpf, processes) in rows:
        print(f"{title:14}{spread(micros(lost for lost, _ in high[name]), 1):22}{spread(untimed[name], 1):22}"
              f"{whole:8.3f}{interrupt:9.3f}{bpf:9.3f}{processes:11.3f}")
    print()
    figure("all cost with auto, per busy CPU", rows[-1][2][0], "%", at_most=0.1, digits=3)
    figure("  of the time, at the calm rate", 100 * calm_share, "%", digits=0)


with usage.bpf_statistics():
    spinner()
    mixed()
