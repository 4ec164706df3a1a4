"""History through what only a guest can do: a disk that fails, a clock that steps, a module that goes."""

import contextlib
import json
import time

from support import TestCase, kheat, row, run

KERNELS = ["6.12"]


def step_clock(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


class History(TestCase):
    def small_disk(self):
        run("mount", "-t", "tmpfs", "-o", "size=4M", "tmpfs", self.tmp)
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
        self.assertAccounted(daemon.json("top", "--since", "1s"))
        run("mount", "-o", "remount,rw", disk)
        self.wait_for_history(daemon, on=True)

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
