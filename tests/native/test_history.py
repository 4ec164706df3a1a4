"""History across stops, crashes and damage, with a real daemon."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from support import Daemon, TestCase, row


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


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

    def test_kill_at_any_moment_loses_at_most_five_seconds(self):
        def lost(number):
            state = self.tmp / str(number)
            # Blocks end every 4 s, so these cover every phase, before and after the first write.
            life = 3 + number + random.Random(number).random()
            with Daemon(pid=self.spinner.pid, state_dir=state) as victim:
                began = time.time()
                time.sleep(life)
                killed = time.time()
                victim.stop(signal.SIGKILL)
            with Daemon(pid=self.spinner.pid, state_dir=state) as heir:
                kept = heir.json("top", "--since", f"@{began - 60}", "--until", f"@{killed}")
                self.assertEqual(heir.counter("history.damaged_blocks"), 0)
                self.assertEqual(list(state.glob("*damaged*")), [])
            return killed - began - kept["covered_seconds"]

        with ThreadPoolExecutor(5) as pool:
            self.assertLessEqual(max(pool.map(lost, range(5))), 5)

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
