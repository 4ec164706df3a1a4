"""Waits have the user stacks that samples have: without frame pointers, and with scripts' frames."""

import re
import subprocess
import sys

from support import WORKLOADS, TestCase, row, wait_for
from support.user_code import SOURCES, TO_MAIN, build, matching, user_stacks

ALWAYS = '[trace]\nalways = ["latency"]'
SCRIPT = SOURCES / "waiter.py"
SCRIPT_WAITS = [("sleep", "take_a_nap", "time.sleep(PAUSE)"),
                ("futex", "want_the_lock", "lock.acquire(timeout=PAUSE)"),
                ("pipe", "read_the_pipe", "os.read(readable, 1)")]


def blocked_stacks(daemon, *selection):
    """The microseconds of each user stack, without the waits for a CPU and the brief ones."""
    stacks = daemon.stacks("--off-cpu", "--all", *selection)
    return user_stacks((stack, time) for stack, time in stacks if not stack[-1].startswith("["))


def wait_for_only(daemon, process, *patterns):
    """Waits for a stretch in which the process has a stack like each pattern, and no other."""
    def is_all():
        counts = blocked_stacks(daemon, "--for", "100ms", "--pid", process.pid)
        times = [matching(counts, pattern) for pattern in patterns]
        return all(times) and sum(times) == counts.total()
    wait_for(is_all, f"only stacks like {patterns}", interval=0)


def through(calls):
    return f";(descend;){{{calls}}}wait_here;"


def frame_of(function, call):
    lines = [line.strip() for line in SCRIPT.read_text().splitlines()]
    return f"{function} ({SCRIPT}:{lines.index(call) + 1})"


class NativeCode(TestCase):
    def setUp(self):
        super().setUp()
        self.program = build(self.tmp / "waiter", "waiter.c")

    def test_a_program_that_only_sleeps_has_stacks_as_deep_as_a_sample(self):
        nappers = {calls: self.spawn(self.program, "naps", calls) for calls in (3, 200, 300)}
        daemon = self.daemon(config=ALWAYS)
        for calls in 3, 200:
            wait_for_only(daemon, nappers[calls], f"^{TO_MAIN}{through(calls)}usleep;")
        wait_for_only(daemon, nappers[300], rf"^\[truncated\]{through('250,')}usleep;")

    def test_a_thread_that_blocked_before_tracing_has_its_stack_until_it_wakes(self):
        stuck = self.spawn(self.program, "stuck", 100, stdin=subprocess.PIPE)
        stuck.wait_for_log("ready")
        daemon = self.daemon(pid=stuck.pid, config=ALWAYS)
        wait_for_only(daemon, stuck, f"^{TO_MAIN}{through(100)}read$")

        since = daemon.json("top", "--for", "10ms")["to"]
        stuck.popen.stdin.write(b"\n")
        stuck.popen.stdin.flush()
        stuck.wait_for_log("woken")
        daemon.kheat("top", "--for", "10ms")
        pipe = row(daemon.json("latency", "--since", since), cause="pipe")
        self.assertEqual(pipe["wakers"], [{"name": "[outside]", "count": 1}])
        self.assertEqual([stack["frames"].count("descend") for stack in pipe["stacks"]], [100])

    def test_more_deep_stacks_than_the_kernel_has_room_for_are_whole(self):
        crowd = self.spawn(self.program, "crowd", 2500, stdin=subprocess.PIPE)
        daemon = self.daemon(pid=crowd.pid, config=ALWAYS)
        crowd.popen.stdin.write(b"\n")
        crowd.popen.stdin.flush()
        crowd.wait_until(lambda: crowd.log().count("ready") == 2501, "every thread to block")
        wait_for_only(daemon, crowd, f"^{TO_MAIN}{through(1)}read$", f"^[^[]+;in_thread{through(100)}read$")

    def test_the_first_wait_in_a_file_keeps_the_callers_that_frame_pointers_give(self):
        daemon = self.daemon(config=ALWAYS)
        daemon.kheat("top", "--", WORKLOADS / "waits", "pipe", 1, 20)
        counts = blocked_stacks(daemon, "--since", "1m", "--comm", "waits")
        # How far the walk gets by tables depends on which are loaded by then.
        cut = r"^\[truncated\];(.*;)?main;wait_as_told;(be_fed;)?\[truncated\];(read_one;)?read$"
        whole = r";main;wait_as_told;be_fed;read_one;read$"
        self.assertGreater(matching(counts, cut) + matching(counts, whole), 0, counts)


class Python(TestCase):
    def assertWaitsAreNamed(self, how_often):
        script = self.spawn(sys.executable, SCRIPT, how_often)
        script.wait_for_log("ready")
        daemon = self.daemon(pid=script.pid, config=ALWAYS)
        frames = {cause: frame_of(function, call) for cause, function, call in SCRIPT_WAITS}

        def is_folded():
            counts = blocked_stacks(daemon, "--for", "100ms")
            return all(matching(counts, f"^[^[]+;{re.escape(frame)};") for frame in frames.values())
        wait_for(is_folded, "whole stacks with the script's lines", interval=0)
        answer = daemon.json("latency", "--all", "--for", "500ms")
        for cause, frame in frames.items():
            self.assertIn(frame, [each for stack in row(answer, cause=cause)["stacks"] for each in stack["frames"]])

    def test_a_script_that_keeps_waiting(self):
        self.assertWaitsAreNamed("again")

    def test_a_script_that_blocked_before_tracing(self):
        self.assertWaitsAreNamed("once")
