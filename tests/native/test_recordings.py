"""kheat record, --file and kheat diff, against a real daemon."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support import KHEAT, KHEATD, WORKLOADS, Daemon, TestCase, kheat, names, row, run
from support.paths import KHEAT_HELPER

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def replayed(path, *arguments):
    return json.loads(kheat("--file", path, *arguments, "--json").stdout)


class Recordings(TestCase):
    """One daemon watches this test run `spin`, and then `syscalls`."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.folder.chmod(0o777)
        cls.kheatd = cls.enterClassContext(Daemon())
        cls.spin, cls.syscalls = cls.folder / "spin.kheat", cls.folder / "syscalls.kheat"
        cls.kheatd.kheat("record", "-o", cls.spin, "--", WORKLOADS / "spin", 1.5)
        cls.kheatd.kheat("record", "-o", cls.syscalls, "--", WORKLOADS / "syscalls", 1)
        cls.top = replayed(cls.spin, "top")
        # Where nobody can reach them, and where the workloads are not.
        for program in (KHEAT, KHEATD, KHEAT_HELPER):
            shutil.copy(program, cls.folder)

    def record_in_background(self, path, *arguments):
        recorder = self.spawn(KHEAT, "--socket", self.kheatd.socket, "record", "-o", path, *arguments)
        recorder.wait_until(path.exists, "its file", interval=0.001)
        return recorder

    def test_a_past_range_answers_from_its_file_as_it_does_from_the_daemon(self):
        when = ["--since", self.top["from"], "--until", self.top["to"]]
        self.kheatd.kheat("record", "-o", self.tmp / "past", *when)
        live = self.kheatd.json("top", *when)
        self.assertGreater(row(live, "spin_leaf")["self"], 5)
        for path in (self.tmp / "past", self.spin):
            saved = replayed(path, "top")
            self.assertAccounted(saved)
            self.assertEqual(saved["samples"], live["samples"])
            self.assertEqual(sorted(self.kheatd.kheat("export", *when).stdout.splitlines()),
                             sorted(kheat("--file", path, "export").stdout.splitlines()))

    def test_any_user_reads_a_recording_without_the_service(self):
        done = run(*AS_NOBODY, self.folder / "kheat", "--file", self.spin, "top", "--json", cwd="/")
        self.assertEqual(json.loads(done.stdout)["rows"], self.top["rows"])

    def test_a_commands_exit_status_and_output_are_passed_on(self):
        done = self.kheatd.kheat("record", "-o", self.tmp / "r", "--", "sh", "-c", "echo hi; exit 7",
                                 status=7)
        self.assertEqual(done.stdout, "hi\n")
        self.assertGreater(replayed(self.tmp / "r", "top")["covered_seconds"], 0)

    def test_ctrl_c_and_kill_leave_valid_files(self):
        interrupted = self.spawn(KHEAT, "--socket", self.kheatd.socket, "record", "--for", "1h", "-o",
                                 self.tmp / "interrupted")
        interrupted.wait_until((self.tmp / "interrupted").exists, "its file")
        killed = self.record_in_background(self.tmp / "killed", "--for", "1h")
        killed.wait_until(lambda: replayed(self.tmp / "killed", "top")["covered_seconds"], "a block")
        self.assertEqual(killed.stop(signal.SIGKILL), -signal.SIGKILL)
        self.assertEqual(interrupted.stop(signal.SIGINT), 0, interrupted.log())
        for name in ("interrupted", "killed"):
            self.assertGreater(replayed(self.tmp / name, "top")["covered_seconds"], 0)

    def test_a_file_is_valid_from_the_moment_that_it_exists(self):
        for delay in (0, 0.3, 1.2):
            path = self.tmp / str(delay)
            recorder = self.record_in_background(path, "--for", "1h")
            time.sleep(delay)
            recorder.stop(signal.SIGKILL)
            self.assertEqual(replayed(path, "top")["lost"], 0)
            self.assertEqual(kheat("--file", path, "top").stderr, "")
        self.assertEqual(len(list(self.tmp.iterdir())), 3)

    def test_a_terminal_sees_progress_and_a_pipe_gets_the_recording(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        done = subprocess.run([KHEAT, "--socket", self.kheatd.socket, "record", "-o", "-"],
                              stdout=subprocess.PIPE, stderr=theirs, check=True, timeout=30)
        shown = b""
        while b"Wrote" not in shown and select.select([ours], [], [], 30)[0]:
            shown += os.read(ours, 4096)
        self.assertRegex(shown.decode(), r"\rRecording: .* samples")
        (self.tmp / "piped").write_bytes(done.stdout)
        self.assertAccounted(replayed(self.tmp / "piped", "top"))

    def test_filters_narrow_a_recording_and_every_sample_is_still_accounted_for(self):
        kheat("--file", self.syscalls, "record", "--kernel", "-o", self.tmp / "kernel")
        kernel = replayed(self.tmp / "kernel", "top", "--by", "context")
        self.assertAccounted(kernel)
        self.assertNotIn("user", names(kernel))

    def test_traces_that_are_asked_for_are_saved_too(self):
        self.kheatd.kheat("record", "--trace", "latency", "-o", self.tmp / "r", "--", "sleep", 0.3)
        self.assertTrue(replayed(self.tmp / "r", "latency", "--all")["rows"])
        self.kheatd.kheat("record", "--trace", "weather", "-o", self.tmp / "r", status=2)

    def test_a_file_is_not_replaced_by_nothing(self):
        (self.tmp / "kept").write_text("precious")
        for name in ("kept", "new"):
            done = self.kheatd.kheat("record", "-o", self.tmp / name, "--since", "2h", "--until", "1h",
                                     status=1)
            self.assertIn("nothing was sampled", done.stderr)
        self.assertEqual({path.name: path.read_text() for path in self.tmp.iterdir()},
                         {"kept": "precious"})
        self.assertIn("no space", self.kheatd.kheat("record", "-o", "/dev/full", status=1).stderr)
        kheat("--file", self.spin, "record", "-o", self.spin, status=2)

    def test_bad_files_are_refused_with_the_reason_and_can_be_salvaged(self):
        whole = self.spin.read_bytes()
        middle = len(whole) // 2
        bad = {"cut short": whole[:-20],
               "corrupt": whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:],
               "not a kheat recording": b"#!/bin/sh\n" * 9,
               "newer": whole[:8] + b"\x09" + whole[9:]}
        for reason, content in bad.items():
            (self.tmp / "bad").write_bytes(content)
            done = kheat("--file", self.tmp / "bad", "top", status=1)
            self.assertIn(reason, done.stderr)
            self.assertEqual(done.stdout, "")
        (self.tmp / "bad").write_bytes(bad["cut short"])
        done = kheat("--file", self.tmp / "bad", "--salvage", "top", "--json")
        self.assertEqual(json.loads(done.stdout)["rows"], self.top["rows"])
        self.assertIn("cut short", done.stderr)

    def test_a_burst_is_finer_and_faster_and_history_does_not_see_it(self):
        self.kheatd.kheat("record", "--frequency", 999, "--window", "100ms", "-o", self.tmp / "burst",
                          "--", WORKLOADS / "spin", 1)
        burst = replayed(self.tmp / "burst", "top", "--comm", "spin")
        usual = self.kheatd.json("top", "--comm", "spin", "--since", burst["from"], "--until", "now")
        self.assertEqual((burst["frequency"], usual["frequency"]), (999, 99))
        self.assertLess(burst["resolution_seconds"], usual["resolution_seconds"])
        self.assertShare(usual["matched"], burst["matched"], at_least=0.03, at_most=0.3)

    def test_bursts_are_bounded_and_for_root_only(self):
        burst = ["record", "--frequency", 499, "-o", self.folder / "burst"]
        for wrong in (["--for", "1h"], ["--since", "5s"], ["--window", "1ms"], ["--frequency", 99999]):
            self.kheatd.kheat(*burst, *wrong, status=2)
        self.kheatd.socket.chmod(0o666)
        done = run(*AS_NOBODY, self.folder / "kheat", "--socket", self.kheatd.socket, *burst, status=1)
        self.assertIn("only root", done.stderr)

        first = self.spawn(KHEAT, "--socket", self.kheatd.socket, *burst, "--", "sh", "-c",
                           "echo begun; sleep 100")
        first.wait_for_log("begun")
        again = [*burst[:-1], self.tmp / "again", "--for", "100ms"]
        self.assertIn("another is running", self.kheatd.kheat(*again, status=1).stderr)
        first.close()
        self.kheatd.wait_until(lambda: self.kheatd.kheat(*again, status=None).returncode == 0,
                               "the abandoned burst to stop")

    def test_diff_compares_recordings_ranges_and_one_of_each(self):
        later = replayed(self.syscalls, "top")
        befores = [self.spin, f"{self.top['from']}..{self.top['to']}"]
        afters = [self.syscalls, f"{later['from']}..{later['to']}"]
        for before, after in [(before, after) for before in befores for after in afters]:
            diff = self.kheatd.json("diff", "--by", "process", "--before", before, "--after", after)
            self.assertEqual((names(diff)[0], names(diff)[-1]), ("syscalls", "spin"))
            self.assertAlmostEqual(diff["before"]["covered_seconds"], self.top["covered_seconds"])

    def test_a_recording_differs_from_itself_in_nothing(self):
        same = ["diff", "--before", self.spin, "--after", self.spin]
        for each in json.loads(kheat(*same, "--json").stdout)["rows"]:
            self.assertEqual((each["change_cores"], each["within_noise"]), (0, True))
        self.assertRegex(kheat(*same).stdout, r"spin_leaf .* within noise")
        kheat(*same, "-o", self.tmp / "diff.html")
        self.assertIn("<html", (self.tmp / "diff.html").read_text())
