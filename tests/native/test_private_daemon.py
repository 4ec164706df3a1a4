"""The daemon behind --standalone and --file leaves nothing, however and whenever kheat ends."""

import ctypes
import os
import signal
import tempfile
import time
from pathlib import Path

from support import KHEAT, TestCase, wait_for

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
PR_SET_CHILD_SUBREAPER = 36


def children_of(pid):
    return {int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()}


class NothingIsLeft(TestCase):
    def setUp(self):
        # Whatever kheat leaves becomes a child of this process.
        prctl = ctypes.CDLL(None).prctl
        self.assertEqual(prctl(PR_SET_CHILD_SUBREAPER, 1), 0)
        self.addCleanup(prctl, PR_SET_CHILD_SUBREAPER, 0)
        self.older = children_of(os.getpid())

    def start(self, *arguments):
        return self.spawn(KHEAT, *arguments, env={**os.environ, "TMPDIR": str(self.tmp)})

    def orphans(self):
        return children_of(os.getpid()) - self.older

    def assert_nothing_is_left(self):
        def all_have_ended():
            for pid in self.orphans():
                os.waitpid(pid, os.WNOHANG)
            return not self.orphans()
        try:
            wait_for(all_have_ended, "the daemon and its children to end")
        finally:
            for pid in self.orphans():
                os.kill(pid, signal.SIGKILL)
        self.assertEqual(list(self.tmp.iterdir()), [])

    def interrupt(self, client, number):
        self.assertTrue(client.running(), f"kheat ended before the signal: {client.log()}")
        os.killpg(client.pid, number)
        client.wait()

    def sweep(self, *arguments):
        """Moments count from kheat's fork, so they meet the daemon's start on a slow host too."""
        for step, milliseconds in enumerate([0, 0, 0.3, 0.6, 1, 1.5, 2, 3, 4, 6, 9, 15, 30, 60, 120, 250]):
            client = self.start(*arguments)
            client.wait_until(lambda: children_of(client.pid), "kheat to fork", interval=0.0002)
            time.sleep(milliseconds / 1000)
            self.interrupt(client, SIGNALS[step % len(SIGNALS)])
        self.assert_nothing_is_left()

    def start_with_history(self):
        client = self.start("--standalone", "--pid", os.getpid(), "top", "--for", "1h")
        client.wait_until(lambda: list(self.tmp.glob("kheat-*/history.db")), "its history")
        return client

    def test_by_a_signal_at_any_moment_of_a_start_to_sample(self):
        self.sweep("--standalone", "--pid", os.getpid(), "top", "--for", "1h")

    def test_by_a_signal_while_a_recording_is_being_read(self):
        # Searching a terabyte for blocks outlasts the test. A hole takes no room on the disk.
        huge = self.enterContext(tempfile.NamedTemporaryFile())
        huge.truncate(1 << 40)
        self.sweep("--file", huge.name, "--salvage", "top")

    def test_by_a_killed_client_whose_daemon_keeps_history(self):
        self.interrupt(self.start_with_history(), signal.SIGKILL)
        self.assert_nothing_is_left()

    def test_by_a_killed_daemon_that_keeps_history(self):
        client = self.start_with_history()
        os.kill(children_of(client.pid).pop(), signal.SIGKILL)
        self.assertEqual(client.wait(), 1)
        self.assertIn("ended early", client.log())
        self.assert_nothing_is_left()
