"""Questions over a minute of each of 100 busy hosts with 64 CPUs: five generated recordings, under 20 names each."""

import os
import subprocess
import tempfile
from pathlib import Path

from support import BUILD, KHEAT, run
from support.figures import QUICK, figure

HOSTS = 10 if QUICK else 100
QUESTIONS = [["top", "--by", "host"], ["top"], ["top", "--by", "thread"], ["modules"], ["tree"],
             ["diff", "--before-host", "web000", "--after-host", "web001"]]

with tempfile.TemporaryDirectory() as scratch:
    files = [Path(scratch, f"{seed}.kheat") for seed in range(5)]
    for seed, file in enumerate(files):
        run(BUILD / "bench/busy_recording", file, seed, timeout=600)
    fleet = [f"--file=web{number:03}={files[number % len(files)]}" for number in range(HOSTS)]
    for question in QUESTIONS:
        client = subprocess.Popen([KHEAT, *fleet, *question], stdout=subprocess.DEVNULL)
        # kheat waits for its daemon, so this covers both.
        _, status, usage = os.wait4(client.pid, 0)
        client.returncode = os.waitstatus_to_exitcode(status)
        assert client.returncode == 0, question
        name = " ".join(question[:1] if question[0] == "diff" else question)
        figure(f"{name}, {HOSTS} hosts: CPU time", usage.ru_utime + usage.ru_stime, "s", digits=1)
        figure("  peak memory", usage.ru_maxrss / 1000, "MB", at_most=256, digits=0)
