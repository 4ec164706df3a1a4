"""A week of generated history of a busy host with 64 CPUs, and the size of a real recording."""

import json
import statistics
import tempfile
from pathlib import Path

from support import BUILD, Workload, kheat, run
from support.figures import QUICK, figure

SECONDS = 4 if QUICK else 8


def generated_week(state):
    made = json.loads(run(BUILD / "bench/history", "make", state, timeout=600).stdout)
    took = json.loads(run(BUILD / "bench/history", "ask", state, timeout=600).stdout)
    size = sum(file.stat().st_size for file in state.iterdir())

    def ratio(long, short):
        return statistics.median(took[long]) / statistics.median(took[short])

    figure("a week on disk, under the default cap", size / 1e6, "MB", at_most=512, digits=0)
    for name, tier in zip(["an hour of seconds", "a day of minutes", "a week of ten minutes"],
                          made["tier_bytes"]):
        figure(f"  without a cap: {name}", tier / 1e6, "MB", digits=0)
    figure("  1 s windows that the cap leaves, of 60 min", took["fine_minutes"], "min", digits=0)
    figure("bytes per sample, finest tier", made["per_sample"], "B", at_most=10)
    figure("  with cycles", made["per_sample_with_cycles"], "B", at_most=10)
    figure("opening the history", took["open"], "ms")
    figure("modules over an hour", took["modules_hour"], "ms", at_most=100, digits=0)
    figure("modules over a week", took["modules_week"], "ms", at_most=1000, digits=0)
    figure("top over an hour", took["top_hour"], "ms", digits=0)
    figure("peak memory of these queries", took["peak_bytes"] / 1e6, "MB", at_most=100)
    figure("modules, 140 h over 14 h", ratio("modules_140h", "modules_14h"), "x", at_most=10)
    figure("top --by cpu, 10 min over 1 min", ratio("cpus_10m", "cpus_1m"), "x", at_most=10)


def real_recordings(folder):
    ours, perfs = folder / "mixed.kheat", folder / "perf.data"
    with Workload("mixed") as workload:
        workload.wait_for_log("ready")
        kheat("record", "--standalone", "--pid", workload.pid, "--for", f"{SECONDS}s", "-o", ours)
        run("perf", "record", "-g", "-F", 99, "--no-buildid-cache", "-p", workload.pid, "-o", perfs,
            "--", "sleep", SECONDS)
    samples = json.loads(kheat("--file", ours, "top", "--json").stdout)["samples"]
    figure(f"bytes per sample, {SECONDS} s of two real CPUs", ours.stat().st_size / samples, "B",
           at_most=10)
    samples = len(run("perf", "script", "-i", perfs, "-F", "tid").stdout.split())
    figure("  perf record -g, without names", perfs.stat().st_size / samples, "B")


with tempfile.TemporaryDirectory() as scratch:
    generated_week(Path(scratch, "state"))
    real_recordings(Path(scratch))
