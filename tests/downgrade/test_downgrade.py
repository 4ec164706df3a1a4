"""The released programs, which KHEAT_TEST_RELEASED names the folder of, meet this build's files."""

import os
import signal
from pathlib import Path

from support import TestCase, row, run

RELEASED = Path(os.environ["KHEAT_TEST_RELEASED"])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("history.*") if file.is_file()}


def samples_until(daemon, end):
    return daemon.json("top", "--since", "1h", "--until", end, "--by", "context")["matched"]


class Downgrade(TestCase):
    def setUp(self):
        self.state = self.tmp / "state"
        self.pid = self.workload("spin", 600).pid

    def start(self, **options):
        return self.daemon(pid=self.pid, state_dir=self.state, **options)

    def assertRefusedUnharmed(self):
        before = contents(self.state)
        released = self.start(program=RELEASED / "kheatd")
        released.catch_up()
        status = released.json("status", status=None)
        self.assertIn("a newer kheat wrote it", row({"rows": status["features"]}, "history")["reason"])
        released.kheat("top", "--for", "5s")
        self.assertEqual(released.stop(), 0)
        self.assertEqual({name: contents(self.state).get(name) for name in before}, before)

    def test_history_of_both_versions_is_refused_and_then_opens_whole(self):
        released = self.start(program=RELEASED / "kheatd")
        released.catch_up()
        old_end = released.catch_up()
        released.catch_up()
        old_samples = samples_until(released, old_end)
        self.assertEqual(released.stop(), 0)

        upgraded = self.start()
        upgraded.catch_up()
        end = upgraded.catch_up()
        upgraded.catch_up()
        samples = samples_until(upgraded, end)
        self.assertTrue(0 < old_samples < samples)
        self.assertEqual(upgraded.stop(), 0)

        self.assertRefusedUnharmed()
        again = self.start()
        self.assertEqual([samples_until(again, each) for each in (old_end, end)], [old_samples, samples])

    def test_what_a_killed_daemon_left_is_refused_and_then_recovered(self):
        killed = self.start()
        killed.catch_up()
        end = killed.catch_up()
        killed.kheat("top", "--for", "10s")
        samples = samples_until(killed, end)
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        self.assertIn("history.journal", contents(self.state))

        self.assertRefusedUnharmed()
        self.assertEqual(samples_until(self.start(), end), samples)

    def test_a_recording_is_refused_with_the_reason(self):
        recording = self.tmp / "new.kheat"
        self.start().kheat("record", "--for", "1s", "-o", recording)
        before = recording.read_bytes()
        for salvage in ([], ["--salvage"]):
            done = run(RELEASED / "kheat", "--file", recording, *salvage, "top", status=1)
            self.assertIn("a newer kheat made it, in version 2", done.stderr)
        self.assertEqual(recording.read_bytes(), before)
