"""All that a busy CPU loses to each profiler, the sampling interrupt included.

At 99 Hz the loss is hidden by the host's noise. So each tool first samples at a high rate, while this
script switches its perf events on and off many times a second. That gives the loss for each sample.
Caches are warm at that rate, which makes a BPF program several times quicker. So each tool then runs
at its real rate, and the kernel's times for its BPF programs and its processes replace those parts.

Every tool records only the workload.
"""

import collections
import contextlib
import ctypes
import fcntl
import os
import signal
import statistics
import struct
import tempfile
import time
from pathlib import Path

from support import WORKLOADS, Daemon, Process, usage
from support.figures import QUICK, figure, spread

HIGH_HZ = 4000
BUSY_CPUS = 2
ROUNDS, REAL_SECONDS = (3, 5) if QUICK else (5, 10)
# A round is so many slices with the events on, and as many with them off.
SLICES, SLICE_SECONDS = 30, 0.03
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401
SYS_PIDFD_GETFD = 438
# The calm rate of frequency = "auto".
CALM_HZ = 18.6

# Each per second. `work` is in the workload's own unit, and the others are CPU seconds.
Rates = collections.namedtuple("Rates", "work processes bpf")


def tree_of(pid):
    return [str(each) for each in (pid, *usage.children(pid))]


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
                "perf", "record", "-F", hz, *call_graph, "--pid", ",".join(tree_of(pid)),
                "--output", f"{folder}/perf.data",
                "--no-buildid-cache", "--no-bpf-event", "--", "sh", "-c", "echo ready; exec sleep 600") as process:
            process.wait_for_log("ready")
            yield process
    return record


@contextlib.contextmanager
def bpftrace(pid, hz):
    chosen = " || ".join(f"pid == {each}" for each in tree_of(pid))
    program = (f'profile:hz:{hz} /{chosen}/ {{ @[kstack, ustack] = count(); }} '
               'interval:ms:100 /!@said/ { @said = 1; printf("%s\\n", "ready"); }')
    with Process("bpftrace", "-B", "none", "-e", program) as process:
        process.wait_for_log("ready")
        yield process


TOOLS = {"floor": floor, "kheat": kheat, "perf -g": perf("-g"),
         "perf dwarf": perf("--call-graph", "dwarf"), "bpftrace": bpftrace}


def per_second(before, after):
    """Each is some totals, and then the time."""
    return [(late - early) / (after[-1] - before[-1]) for early, late in zip(before[:-1], after)]


@contextlib.contextmanager
def workload_with_progress(*command):
    """Gives its pid, and a function that measures it and a tool for some seconds."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.truncate(8)

        def progress():
            return struct.unpack("Q", os.pread(file.fileno(), 8, 0))[0], time.monotonic()

        def spent(tool):
            return usage.cpu_seconds(tool.pid), usage.bpf_time(tool.pid).seconds, time.monotonic()

        def measure(seconds, tool):
            """Reading the tool's times takes a while, which is left out of the workload's."""
            spent_before = spent(tool)
            before = progress()
            time.sleep(seconds)
            after = progress()
            return Rates(*per_second(before, after), *per_second(spent_before, spent(tool)))

        with Process(*command, file.name) as workload:
            workload.wait_for_log("ready")
            yield workload.pid, measure


@contextlib.contextmanager
def perf_events_of(pid):
    """Copies of the process's descriptors of perf events."""
    with contextlib.ExitStack() as stack:
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        events = [ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(link.name), 0)
                  for link in Path(f"/proc/{pid}/fd").iterdir() if os.readlink(link) == "anon_inode:[perf_event]"]
        for event in events:
            stack.callback(os.close, event)
        yield events


def switched_round(events, measure, tool):
    """The share of its work that the workload loses, and the tool's CPU seconds for each second on."""
    slices = {PERF_EVENT_IOC_ENABLE: [], PERF_EVENT_IOC_DISABLE: []}
    for _ in range(SLICES):
        for request, measured in slices.items():
            for event in events:
                fcntl.ioctl(event, request)
            measured.append(measure(SLICE_SECONDS, tool))
    on, off = (Rates(*map(statistics.mean, zip(*measured))) for measured in slices.values())
    return 1 - on.work / off.work, on.bpf + on.processes - off.processes


def at_high_rate(pid, measure):
    """The rounds of each tool."""
    results = {}
    for name, tool in TOOLS.items():
        with tool(pid, HIGH_HZ) as process, contextlib.ExitStack() as stack:
            time.sleep(0.5)
            if name == "kheat":
                # It would take events that stop for CPUs that have gone offline, and replace them.
                process.send_signal(signal.SIGSTOP)
            events = stack.enter_context(perf_events_of(process.pid))
            results[name] = [switched_round(events, measure, process) for _ in range(ROUNDS)]
    return results


def micros(shares):
    """Shares of a CPU at the high rate, as microseconds for each sample."""
    return [1e6 * share / HIGH_HZ for share in shares]


def spinner():
    print(f"what a spinner that times its own interruptions loses, at {HIGH_HZ} Hz\n")
    with workload_with_progress(WORKLOADS / "interruptions") as (pid, measure):
        for name, rounds in at_high_rate(pid, measure).items():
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
    # Two threads of one process would contend for its memory's locks, which is no calm host.
    with workload_with_progress("sh", "-c", '"$0" 1 "$1" & exec "$0" 1 "$1"', WORKLOADS / "mixed") as (pid, measure):
        high = at_high_rate(pid, measure)
        real = {name: at_real_rate(tool, pid, measure) for name, tool in TOOLS.items()}
        calm, calm_share = while_calm(pid, measure)

    # The interrupt, the caches that it spoils, and for perf the kernel's writing of the sample.
    untimed = {name: micros(lost - timed / BUSY_CPUS for lost, timed in rounds)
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
