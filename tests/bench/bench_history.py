"""A week of generated history of a busy host with 64 CPUs, and the size of real samples."""

import collections
import contextlib
import json
import sqlite3
import struct
import tempfile
from pathlib import Path

from support import BUILD, Daemon, Workload, run
from support.figures import QUICK, figure

SECONDS = 10 if QUICK else 60
WINDOWS, CODE = 0, 4  # kinds of block


def generated_week(state):
    made = json.loads(run(BUILD / "bench/history", "make", state, timeout=600).stdout)
    took = json.loads(run(BUILD / "bench/history", "ask", state, timeout=600).stdout)
    hour = json.loads(run(BUILD / "bench/history", "hour", state, timeout=600).stdout)
    size = sum(file.stat().st_size for file in state.iterdir())

    def ratio(long, short):
        """Of the quickest runs, which other work disturbed least."""
        return min(took[long]) / min(took[short])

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
    figure("top over an hour", hour["top"], "ms", at_most=100, digits=0)
    figure("why over an hour", hour["why"], "ms", at_most=100, digits=0)
    figure("why over a week", took["why_week"], "ms", digits=0)
    figure("peak memory of these queries", max(took["peak_bytes"], hour["peak_bytes"]) / 1e6, "MB",
           at_most=100)
    figure("modules, 140 h over 14 h", ratio("modules_140h", "modules_14h"), "x", at_most=10)
    figure("top --by cpu, 10 min over 1 min", ratio("cpus_10m", "cpus_1m"), "x", at_most=10)


def bytes_by_kind(recording):
    sizes, content, at = collections.Counter(), recording.read_bytes(), 12
    while at < len(content):
        size = 48 + struct.unpack_from("<I", content, at + 36)[0]
        sizes[content[at + 6]] += size
        at += size
    return sizes


def real_samples(folder):
    ours, perfs, state = folder / "mixed.kheat", folder / "perf.data", folder / "real"
    with Workload("mixed") as workload:
        workload.wait_for_log("ready")
        with Daemon(pid=workload.pid, state_dir=state) as daemon:
            run("perf", "record", "-g", "-F", 99, "--no-buildid-cache", "-p", workload.pid,
                "-o", perfs, "--", "sleep", SECONDS, timeout=2 * SECONDS)
            daemon.kheat("record", "--since", "1h", "-o", ours)
            samples = daemon.json("top", "--since", "1h")["samples"]
    with contextlib.closing(sqlite3.connect(state / "history.db")) as history:
        [(stored,)] = history.execute("SELECT sum(bytes) FROM blocks WHERE kind = ?", [WINDOWS])
    recorded = bytes_by_kind(ours)
    figure(f"bytes per sample, {SECONDS} s of two real CPUs: history", stored / samples, "B",
           at_most=10)
    figure("  a recording, without machine code", (recorded.total() - recorded[CODE]) / samples, "B",
           at_most=10)
    figure("  its machine code, stored once for each function", recorded[CODE] / 1000, "kB", digits=0)
    figure("  the whole recording", recorded.total() / samples, "B")
    samples = len(run("perf", "script", "-i", perfs, "-F", "tid").stdout.split())
    figure("  perf record -g, without names or code", perfs.stat().st_size / samples, "B")


with tempfile.TemporaryDirectory() as scratch:
    generated_week(Path(scratch, "state"))
    real_samples(Path(scratch))
