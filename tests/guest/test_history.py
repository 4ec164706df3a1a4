"""History through what only a guest can do: a disk that fails, a clock that steps, a module that goes."""

import contextlib
import json
import shutil
import signal
import sqlite3
import time
from datetime import datetime

from support import KHEAT, TestCase, kheat, row, run

KERNELS = ["6.12"]
MATRIX_ONLY = True
TEN_YEARS = 3650 * 86400


def step_clock(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


class History(TestCase):
    def small_disk(self, size="4M"):
        run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", self.tmp)
        self.addCleanup(run, "umount", self.tmp)
        return self.tmp

    def wait_for_history(self, daemon, on):
        daemon.wait_until(lambda: daemon.feature("history")["on"] == on, f"history to be {on=}")

    def test_a_full_or_read_only_disk_stops_nothing_but_writing_and_that_resumes(self):
        disk = self.small_disk()
        daemon = self.daemon(state_dir=disk)
        with contextlib.suppress(OSError):
            (disk / "filler").write_bytes(bytes(5_000_000))
        self.wait_for_history(daemon, on=False)
        self.assertIn("disk is full", daemon.feature("history")["reason"])
        while_full = daemon.json("top")
        self.assertAccounted(while_full)
        (disk / "filler").unlink()
        self.wait_for_history(daemon, on=True)
        daemon.stop(9)

        run("mount", "-o", "remount,ro", disk)
        daemon = self.daemon(state_dir=disk)
        self.assertIn("read-only", daemon.feature("history")["reason"])
        kept = daemon.json("top", "--since", while_full["from"], "--until", while_full["to"])
        self.assertEqual(kept["samples"], while_full["samples"])
        self.assertAccounted(daemon.json("top", "--for", "1s"))
        run("mount", "-o", "remount,rw", disk)
        self.wait_for_history(daemon, on=True)

    def test_cached_symbols_leave_a_small_disk_to_history(self):
        disk = self.small_disk("2M")
        daemon = self.daemon(state_dir=disk)
        self.spawn("python3", "-c", "while True: pass")
        daemon.wait_until(lambda: "cannot be cached" in str(daemon.json("status")["problems"]), "the cache to be full")
        self.assertLessEqual(sum(file.stat().st_size for file in disk.glob("symbols/*.index")), 1 << 20)

    def test_a_stop_on_a_full_disk_logs_its_loss_and_the_gap_names_the_cause(self):
        disk = self.small_disk()
        self.daemon(state_dir=disk).stop()
        daemon = self.daemon(state_dir=disk)
        with contextlib.suppress(OSError):
            (disk / "filler").write_bytes(bytes(5_000_000))
        self.wait_for_history(daemon, on=False)
        self.assertEqual(daemon.stop(), 0)
        self.assertRegex(daemon.log(), "of history is lost, from .* the disk is full")
        (disk / "filler").unlink()
        events = str(self.daemon(state_dir=disk).json("events"))
        self.assertIn("could not be written (the disk is full)", events)
        self.assertNotIn("abruptly", events)

    def test_a_lower_cap_does_not_wait_out_its_grace_on_a_disk_that_fills(self):
        disk = self.small_disk("200M")
        self.daemon(state_dir=disk).stop()
        with contextlib.closing(sqlite3.connect(disk / "history.db")) as database, database:
            database.executemany("INSERT INTO blocks VALUES (NULL, 4, ?, 0, ?, 0, 50000, NULL, "
                                 "zeroblob(50000))", [(key, 2**62) for key in range(30)])
        daemon = self.daemon(state_dir=disk, config='[history]\nmax_size = "1 MB"')
        daemon.wait_for_log("history.max_size is 1.0 MB, so in")
        self.assertEqual(daemon.counter("history.evictions"), 0)
        # Under the reserve of 10 MB, with room for the symbols that are cached on this disk too.
        run("fallocate", "--length", shutil.disk_usage(disk).free - 8_500_000, disk / "filler")
        daemon.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: daemon.counter("history.evictions"), "history to make room")
        self.assertIn("the disk is nearly full", daemon.log())
        self.assertLess((disk / "history.db").stat().st_size, 1_000_000)

    def test_a_clock_that_is_ten_years_ahead_for_a_moment_costs_nothing(self):
        daemon = self.daemon(state_dir=self.tmp / "state")
        before = daemon.json("top", "--for", "1s")
        recorder = self.spawn(KHEAT, "--socket", daemon.socket, "record", "--for", "1h", "-o",
                              self.tmp / "across")
        recorder.wait_until((self.tmp / "across").exists, "its file")
        step_clock(TEN_YEARS)
        try:
            during = daemon.json("top", "--for", "2s")
            asked_during = self.spawn(KHEAT, "--socket", daemon.socket, "top", "--for", "3s")
            daemon.catch_up()
        finally:
            step_clock(-TEN_YEARS)
        self.assertEqual(asked_during.wait(), 0)
        daemon.wait_for_log("has come back")
        after = daemon.json("top", "--for", "1s")
        self.assertEqual(recorder.stop(signal.SIGINT), 0, recorder.log())
        saved = json.loads(kheat("--file", self.tmp / "across", "top", "--json").stdout)
        self.assertGreater(saved["samples"], during["samples"] + after["samples"])

        hour = daemon.json("top", "--since", "1h")
        self.assertLess(datetime.fromisoformat(hour["to"]).timestamp(), time.time() + 1)
        self.assertEqual(len(hour["gaps"]), 1, f"only the time before the daemon started: {hour['gaps']}")
        self.assertGreater(hour["samples"], sum(each["samples"] for each in (before, during, after)))
        daemon.stop()
        again = self.daemon(state_dir=self.tmp / "state").json("top", "--since", "1h")
        self.assertGreaterEqual(again["samples"], hour["samples"])

    def test_a_clock_set_back_neither_reorders_nor_doubles_windows(self):
        began = time.monotonic()
        daemon = self.daemon()
        before = daemon.json("top", "--for", "1s")
        step_clock(-3600)
        self.addCleanup(step_clock, 3600)
        daemon.wait_until(lambda: daemon.counter("history.ms_ahead_of_clock"), "the step to be seen")
        after = daemon.json("top", "--for", "1s")
        self.assertGreaterEqual(after["from"], before["to"])
        self.assertAccounted(after)
        everything = daemon.json("top", "--since", "1d")
        self.assertGreaterEqual(everything["samples"], before["samples"] + after["samples"])
        self.assertLessEqual(everything["covered_seconds"], time.monotonic() - began)

    def test_a_module_is_still_named_after_it_and_the_daemon_are_gone(self):
        first = self.daemon(state_dir=self.tmp / "state")
        with self.module("burn_a"):
            first.kheat("record", "--for", "1s", "-o", self.tmp / "loaded.kheat")
        first.stop()
        past = self.daemon(state_dir=self.tmp / "state").json("modules", "--since", "10m")
        saved = json.loads(kheat("--file", self.tmp / "loaded.kheat", "modules", "--json").stdout)
        self.assertGreaterEqual(row(past, "burn_a")["charged"], row(saved, "burn_a")["charged"])
        self.assertEqual(row(saved, "burn_a")["hottest_function"], "burn_a_spin")
        self.assertEqual((row(past, "burn_a")["loaded"], row(saved, "burn_a")["loaded"]), (False, True))
