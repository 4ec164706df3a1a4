"""How fast a perf.data file of 1 GB is read, and in how much memory, beside perf report."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from support import KHEAT, WORKLOADS, Process, wait_for
from support.figures import QUICK, figure
from support.user_code import SOURCES

MEGABYTES = 100 if QUICK else 1000
# A compiler's many processes and functions, a server's system calls, and 32,768 call paths.
LOAD = (f"{WORKLOADS}/mixed 1 & {WORKLOADS}/many_paths 3600 & "
        f"while g++ -O2 -c -o /dev/null {SOURCES}/threads.cpp; do :; done")
KINDS = {"frame pointers": ["-c", "15000", "-g"], "dwarf": ["-c", "100000", "--call-graph", "dwarf"]}
# The second leaves call chains aside, which kheat always names, so the target is against the first.
REPORTS = {"perf report": [], "perf report without callers": ["--no-children", "-g", "none"]}


def record(path, options, environment):
    with Process("sh", "-c", LOAD) as load:
        children = Path(f"/proc/{load.pid}/task/{load.pid}/children")
        wait_for(lambda: len(children.read_text().split()) == 3, "the load")
        pids = ",".join([str(load.pid), *children.read_text().split()[:2]])
        subprocess.run(["perf", "record", "-q", "-e", "cpu-clock", *options, "-m", "1024", "-p", pids,
                        f"--max-size={MEGABYTES * 1_000_000}B", "-o", path], env=environment, check=True)


def cost_of(command, environment):
    """Seconds, CPU seconds, and the MB of its largest process."""
    start = time.monotonic()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def compare(kind, path, environment):
    ours = [cost_of([KHEAT, "top", "--file", path], environment) for _ in range(1 if QUICK else 3)]
    seconds, cpu, memory = map(list, zip(*ours))
    converted = path.with_suffix(".kheat")
    cost_of([KHEAT, "record", "--file", path, "-o", converted], environment)
    figure(f"{kind}, {path.stat().st_size / 1e6:,.0f} MB: kheat top", seconds, "s")
    figure("  its CPU time", cpu, "s")
    # kheatd keeps the recording in a file in memory, which is not in its resident set.
    figure("  its memory", [each + converted.stat().st_size / 1e6 for each in memory], "MB", at_most=300, digits=0)
    for name, options in REPORTS.items():
        # kheat top shows no inlined functions either, and looking them up takes perf many minutes.
        theirs = cost_of(["perf", "report", "--stdio", "--no-inline", "-i", path, *options], environment)
        figure(f"  {name}", theirs[0], "s")
        figure("    its CPU time", theirs[1], "s")
        figure("    its memory", theirs[2], "MB", digits=0)
        figure("    kheat is faster by", [theirs[0] / each for each in seconds], "times",
               at_least=None if options else 2, digits=1)


def main():
    for kind, options in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            environment = {**os.environ, "HOME": folder, "DEBUGINFOD_URLS": ""}
            record(Path(folder, "perf.data"), options, environment)
            compare(kind, Path(folder, "perf.data"), environment)


if __name__ == "__main__":
    main()
