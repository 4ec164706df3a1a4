"""Modules, BPF programs, processes and CPUs come and go while queries run.

One minute by default. `./dev test soak MINUTES` runs it for longer.
"""

import collections
import itertools
import json
import os
import signal
import time

from support import (GUEST_OUT, KHEAT, WORKLOADS, Module, TestCase, Workload, misnamed, offline_cpu,
                     run, usage)

KERNELS = ["6.12"]
MATRIX_ONLY = True

MINUTES = float(os.environ.get("KHEAT_TEST_SOAK_MINUTES", 1))

# Symbols and unwind tables are kept for ten minutes after their last use, so they grow until then.
MINUTES_TO_LEVEL_OFF = 12
HISTORY_MB = 4
MEMORY_BOUND_MB = 120

BUILD_ID_NOTE = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0"

Footprint = collections.namedtuple("Footprint", "minute memory_mb descriptors history_mb cache_mb")


class Soak(TestCase):
    time_limit = int(MINUTES * 60) + 300

    def setUp(self):
        self.kheatd = self.daemon(config=f'[history]\nmax_size = "{HISTORY_MB}MB"')
        self.spinner = (WORKLOADS / "spin").read_bytes()
        self.serials = itertools.count()
        self.named = collections.Counter()

    def run_new_binary(self):
        """One that has never been seen: its name, its inode and its build-id are all new."""
        serial = next(self.serials)
        start = self.spinner.index(BUILD_ID_NOTE) + len(BUILD_ID_NOTE)
        path = self.tmp / f"brief_{serial}"
        path.write_bytes(self.spinner[:start] + serial.to_bytes(20) + self.spinner[start + 20:])
        path.chmod(0o755)
        run(path, 0.03)
        path.unlink()

    def churn(self):
        with Workload("bpf_turns", 8, 0.1) as programs:
            for name in ("burn_a", "burn_b"):
                with Module(name, init_ms=50):
                    for _ in range(4):
                        self.run_new_binary()
            with offline_cpu(1):
                self.run_new_binary()
            self.assertEqual(programs.wait(), 0)

    def check_since(self, since):
        """Checks every sample from then to now, and returns now."""
        until = self.kheatd.catch_up()
        top = self.kheatd.json("top", "--since", since, "--until", until)
        stacks = self.kheatd.stacks("--since", since, "--until", until)
        self.assertAccounted(top)
        self.assertEqual(misnamed(stacks, "burn_[ab]") + misnamed(stacks, r"turn_\d+"), [])
        for stack, samples in stacks:
            self.named[stack[-1]] += samples
        return until

    def footprint(self, minute):
        def megabytes(pattern):
            return sum(file.stat().st_size for file in self.kheatd.state_dir.glob(pattern)) / 1e6

        return Footprint(minute, usage.memory_mb(self.kheatd.pid), usage.descriptors(self.kheatd.pid),
                         megabytes("history*"), megabytes("*/*"))

    def stop_for_a_minute(self):
        self.kheatd.send_signal(signal.SIGSTOP)
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            self.churn()
        self.kheatd.send_signal(signal.SIGCONT)

    def assert_levels_off(self, footprints):
        settled = [each for each in footprints if each.minute >= MINUTES_TO_LEVEL_OFF] or footprints
        half = len(settled) // 2
        earlier, later = (Footprint(*map(max, zip(*part)))
                          for part in (settled[:half + 1], settled[half:]))
        print(f"peaks: {earlier}\n       {later}")
        self.assertLess(later.memory_mb, MEMORY_BOUND_MB)
        self.assertTrue(0 < later.history_mb <= HISTORY_MB, later)
        self.assertLessEqual(later.descriptors, earlier.descriptors + 16)
        if later.minute > MINUTES_TO_LEVEL_OFF:
            self.assertLess(later.memory_mb, earlier.memory_mb * 1.1)
            self.assertLess(later.cache_mb, earlier.cache_mb * 1.1)

    def test_churn_misnames_nothing_loses_nothing_and_leaks_nothing(self):
        self.workload("bpf_churn", 100, 10)
        with open(self.tmp / "followed", "w") as followed:
            follower = self.spawn(KHEAT, "modules", "--socket", self.kheatd.socket, "--follow",
                                  "--json", stdout=followed)
        since = self.kheatd.catch_up()
        start = time.monotonic()
        footprints = []
        while (minute := (time.monotonic() - start) / 60) < MINUTES:
            self.churn()
            if MINUTES >= 5 and len(footprints) == 10:
                self.stop_for_a_minute()
            since = self.check_since(since)
            footprints.append(self.footprint(round(minute, 1)))
        (GUEST_OUT / "soak.json").write_text(json.dumps(
            {"footprints": [each._asdict() for each in footprints],
             "status": self.kheatd.json("status")}, indent=1))

        self.assertTrue(follower.running())
        for function in ("burn_a_spin_[k]", "burn_b_spin_[k]", "turn_0_[k]", "spin_leaf"):
            self.assertGreater(self.named[function], 0, function)
        self.assert_levels_off(footprints)
