"""History across stops, crashes and damage, with a real daemon."""

import contextlib
import math
import os
import re
import signal
import time
from datetime import datetime

from support import TestCase, row

BLOCK_SECONDS = 4


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def plain_status(daemon):
    return " ".join(daemon.kheat("status", status=None).stdout.split())


def saved_until(state):
    """The end of the newest block of seconds whose header is in that folder's files."""
    ends = [0]
    for name in ("history.journal", "history.db-wal", "history.db"):
        with contextlib.suppress(FileNotFoundError):
            headers = re.findall(rb"\xb1KHB\x02\x00\x00\x00.{16}(.{8})", (state / name).read_bytes(), re.S)
            ends += [int.from_bytes(end, "little") / 1e9 for end in headers]
    return max(ends)


class History(TestCase):
    def setUp(self):
        self.spinner = self.workload("spin")

    def start(self, **options):
        return self.daemon(pid=self.spinner.pid, state_dir=self.tmp, **options)

    def test_a_clean_stop_loses_nothing_and_the_time_between_runs_is_a_gap(self):
        first = self.start()
        before = first.json("top", "--for", "1s")
        stopped = time.time()
        self.assertEqual(first.stop(), 0)

        second = self.start()
        after = second.json("top", "--since", before["from"], "--until", before["to"])
        self.assertCountEqual(after["rows"], before["rows"])
        self.assertGreater(row(after, "spin_leaf")["self"], 0)
        events = second.json("events")
        kinds = [each["kind"] for each in events["rows"] if each["kind"] in ("start", "stop", "gap")]
        self.assertEqual(kinds, ["start", "stop", "gap", "start"])
        self.assertGreaterEqual(seconds(row(events, kind="gap")["time"]), stopped - 0.001)

    def test_a_kill_loses_only_the_block_of_four_seconds_that_was_under_way(self):
        victim = self.start()
        first = victim.json("top", "--for", "1s")
        boundary = math.ceil(seconds(first["to"]) / BLOCK_SECONDS) * BLOCK_SECONDS
        ended = ["top", "--since", first["from"], "--until", f"@{boundary}"]
        before = victim.json(*ended)
        victim.wait_until(lambda: saved_until(self.tmp) >= boundary, "the block to be on the disk")
        victim.wait_until(lambda: not victim.counter("history.unwritten_blocks"), "the write to end")
        victim.stop(signal.SIGKILL)

        heir = self.start()
        self.assertCountEqual(heir.json(*ended)["rows"], before["rows"])
        self.assertIn("abruptly", str(row(heir.json("events"), kind="gap")))
        self.assertEqual(heir.counter("history.damaged_blocks"), 0)
        self.assertEqual(list(self.tmp.glob("*damaged*")), [])

    def test_a_shorter_keep_is_announced_outlasts_a_restart_and_can_be_undone(self):
        daemon = self.start()
        daemon.catch_up()
        daemon.config.write_text('[history]\nkeep = "1M"')
        daemon.send_signal(signal.SIGHUP)
        daemon.wait_for_log("ambiguous")
        short = '[history]\nkeep = "1m"'
        daemon.config.write_text(short)
        daemon.send_signal(signal.SIGHUP)
        daemon.wait_for_log("history.keep is 60 s, so in")
        daemon.stop()

        daemon = self.start(config=short)
        self.assertIn("history.keep is 60 s, so in", plain_status(daemon))
        daemon.config.write_text('[history]\nkeep = "1 month"')
        daemon.send_signal(signal.SIGHUP)
        daemon.wait_for_log("nothing is to be deleted")
        self.assertNotIn("history.keep", plain_status(daemon))

    def test_a_database_without_its_third_page_loses_nothing_and_status_says_what_happened(self):
        # Its kernel code fills many pages. Only in a smaller database is the third one a leaf.
        first = self.daemon(pid=self.workload("syscalls").pid, state_dir=self.tmp)
        before = first.json("top", "--for", "1s")
        first.stop()
        with open(self.tmp / "history.db", "r+b") as database:
            self.assertEqual(os.pread(database.fileno(), 1, 2 * 4096), b"\x05")
            os.pwrite(database.fileno(), bytes(4096), 2 * 4096)
        second = self.start()
        after = second.json("top", "--since", before["from"], "--until", before["to"])
        self.assertCountEqual(after["rows"], before["rows"])
        self.assertRegex(plain_status(second), r"History was damaged.* \d+ sound block")

    def test_a_second_daemon_on_the_same_directory_is_refused(self):
        first = self.start()
        second = self.start(wait=False)
        self.assertEqual(second.wait(), 1)
        self.assertIn("another kheatd is using that directory", second.log())
        self.assertTrue(first.feature("history")["on"])

    def test_a_damaged_database_is_set_aside_and_status_says_where(self):
        (self.tmp / "history.db").write_text("rubbish" * 1000)
        history = self.start().feature("history")
        [aside] = self.tmp.glob("history.db.damaged-*")
        self.assertEqual(aside.read_text(), "rubbish" * 1000)
        self.assertTrue(history["on"])
        self.assertIn(str(aside), history["reason"])
