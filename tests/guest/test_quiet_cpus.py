"""The kernel pauses cpu-clock on a CPU that rests without a tick, and that misleads nobody."""

import os
import signal
import sys
import time
from pathlib import Path

from support import TestCase

ARCHITECTURES = ["amd64"]


def work_of_cpu_1():
    """A clock that stops while the CPU rests. A busy host makes it run on, and withholds those samples."""
    [times] = [line.split() for line in Path("/proc/stat").read_text().splitlines() if line.startswith("cpu1 ")]
    return time.monotonic() - int(times[4]) / os.sysconf("SC_CLK_TCK")


class PausedClock(TestCase):
    def test_rest_is_not_unseen_and_short_jobs_after_it_keep_their_time(self):
        # 100 samples from one tick to the next, as the default allows where HZ is 1000.
        self.sysctl("kernel.perf_event_max_sample_rate", 25000)
        daemon = self.daemon(config='[sampling]\nfrequency = 999\ncpus = "1"', cpu=0)
        load = self.workload("bursts", 20, 700, cpu=1)
        scheduled = Path(f"/proc/{load.pid}/schedstat")
        load.send_signal(signal.SIGSTOP)
        worked = work_of_cpu_1()
        since = daemon.catch_up()
        before = int(scheduled.read_text().split()[0])
        load.send_signal(signal.SIGCONT)
        daemon.kheat("top", "--for", "6s")
        load.send_signal(signal.SIGSTOP)
        top = daemon.json("top", "--by", "process", "--pid", load.pid, "--since", since,
                          "--until", daemon.catch_up())
        worked = work_of_cpu_1() - worked
        truth = (int(scheduled.read_text().split()[0]) - before) / 1e9
        seconds = sum(each["self_cores"] for each in top["rows"]) * top["covered_seconds"]
        missing = 999 * top["covered_seconds"] - top["samples"]
        print(f"{seconds / truth:.3f} of {truth:.2f} s; {top['unseen']} of {missing:.0f} missing "
              f"samples are unseen, in {worked:.2f} s of work", file=sys.stderr)

        self.assertGreater(daemon.counter("sampler.resumptions"), 0)
        self.assertLess(top["unseen"] / 999, worked + 0.1)
        self.assertGreater(seconds + top["unseen"] / 999, 0.8 * truth)
        self.assertLess(seconds, 1.3 * truth)
