"""Script frames: whole stacks and shares on real programs beside each runtime's usual profiler, and their cost.

`bench_runtimes.py python` measures one runtime.
"""

import collections
import datetime
import math
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench_user_stacks import Scope
from runtime_peers import RUNTIMES, PlainJavaScript
from support import Daemon, Process, wait_for
from support.figures import QUICK, figure
from support.usage import MB, bpf_statistics, bpf_time, map_mb
from support.user_code import matching, user_stacks

STRETCH, COLD_STRETCHES = datetime.timedelta(seconds=2), 2
SHALLOW, DEPTH = 2, 30
ROUNDS = 3 if QUICK else 7


def shares(stacks):
    """Each function's percentage of the samples that have script frames: by itself, and with its callees."""
    own, total = collections.Counter(), collections.Counter()
    whole = sum(samples for stack, samples in stacks.items() if stack)
    for stack, samples in stacks.items():
        own.update(dict.fromkeys(stack[-1:], 100 * samples / whole))
        total.update(dict.fromkeys(stack, 100 * samples / whole))
    return own, total


def compare(runtime, name, arguments):
    with Scope() as scope, Daemon("--frequency", 999, pid=scope.pid) as daemon:
        maps = map_mb(daemon.pid)
        # A service has long indexed the runtime's files. Until then a program's start has no script frames.
        scope.execute("sh", "-c", 'timeout 4 "$@"; sleep 2', "-", *runtime.chain(SHALLOW))
        start = daemon.json("top", "--for", "10ms")["to"]
        theirs = runtime.run(scope.execute, arguments)
        counters = daemon.json("status")["counters"]
        maps = map_mb(daemon.pid) - maps
        start, end = map(datetime.datetime.fromisoformat, (start, daemon.json("top", "--for", "10ms")["to"]))
        start = start.replace(microsecond=0)
        # All of it at once would be too large for folded lines.
        stretches = [user_stacks(daemon.stacks("--since", since.isoformat(), "--until",
                                               min(since + STRETCH, end).isoformat(), "--comm", runtime.program))
                     for number in range(math.ceil((end - start) / STRETCH)) for since in [start + number * STRETCH]]
    everything, warm = sum(stretches, collections.Counter()), sum(stretches[COLD_STRETCHES:], collections.Counter())
    ours = collections.Counter()
    for stack, samples in everything.items():
        if not (runtime.blind_to and matching({stack: 1}, runtime.blind_to)):
            ours[tuple(filter(None, map(runtime.key, stack.split(";"))))] += samples

    print(f"{name}: {everything.total()} samples, and {theirs.total()} by {runtime.peer}")
    figure("  whole stacks once warm", 100 - 100 * matching(warm, r"\[truncated\]") / warm.total(), "%", at_least=98)
    figure("  stacks with an unknown frame", 100 * matching(warm, r"\[unknown\]") / warm.total(), "%")
    for kind, one, other in zip(("self", "total"), shares(ours), shares(theirs)):
        worst = max(one | other, key=lambda function: abs(one[function] - other[function]))
        figure(f"  largest difference in a function's {kind} share", abs(one[worst] - other[worst]), "points", at_most=3)
        print(f"    {worst}: {one[worst]:.1f}% and {other[worst]:.1f}%")
    figure("  memory of its names and maps", counters["runtimes.bytes"] / MB + maps, "MB", at_most=10)


def cost(runtime, depth):
    """Microseconds of BPF for each sample. Every CPU runs a chain of that many functions."""
    command = runtime.chain(depth)
    with Process("sh", "-c", f"{shlex.join(map(str, command))} & " * os.cpu_count() + "wait") as spinners, \
            Daemon("--frequency", 999, pid=spinners.pid) as daemon, bpf_statistics():
        time.sleep(4)
        wait_for(lambda: any(stack.count("step_") >= depth - 1 for stack in user_stacks(daemon.stacks("--for", "200ms"))),
                 "the chain")
        microseconds = []
        for _ in range(ROUNDS):
            before = bpf_time(daemon.pid)
            time.sleep(0.5)
            after = bpf_time(daemon.pid)
            microseconds.append((after.sampler_seconds - before.sampler_seconds) * 1e6 / (after.samples - before.samples))
        return microseconds


def main():
    for kind in RUNTIMES:
        if sys.argv[1:] and kind.setting not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory(prefix="kheat-bench-") as scratch:
            runtime = kind(Path(scratch))
            for name, arguments in list(runtime.programs.items())[:1 if QUICK else None]:
                compare(runtime, name, arguments)
            if kind is PlainJavaScript:
                continue
            shallow, deep = cost(runtime, SHALLOW), cost(runtime, SHALLOW + DEPTH)
            figure(f"{runtime.setting}: a sample with {SHALLOW} script frames", shallow, "us")
            figure(f"  what {DEPTH} more add", [each - statistics.median(shallow) for each in deep],
                   "us", at_most=5)


if __name__ == "__main__":
    main()
