"""Each main feature once, with one daemon: the short test of a platform that CI has little time for."""

import json

from support import ARCH, GUEST_EVENT, WORKLOADS, Daemon, TestCase, misnamed, row, run
from support.events import dropping
from support.machine import not_on
from support.user_code import matching, user_stacks

MATRIX_ONLY = True

needs_tracers = not_on("5.10", "arm64")

CONFIG = """
[[alert]]
name = "hot"
module = "burn_a"
above = "20%"
for = "2s"

[[sink]]
type = "command"
command = ["tee", "/tmp/essential-alert"]
"""


class Essentials(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon(config=CONFIG, cpu=0))

    def test_a_module_is_charged_raises_an_alert_and_is_annotated_once_it_has_gone(self):
        def alert():
            return run("cat", "/tmp/essential-alert", status=None).stdout

        # At first the module shares its CPU with the parsers of kheatd's own files.
        def mostly_the_modules():
            answer = self.kheatd.json("modules", "--for", "1s", "--cpu", 1)
            return 2 * row(answer, "burn_a")["charged"] >= answer["kernel"] and answer

        self.addCleanup(run, "rm", "-f", "/tmp/essential-alert")
        with self.module("burn_a", cpu=1):
            modules = self.kheatd.wait_until(mostly_the_modules, "a second that is mostly the module's")
            sent = json.loads(self.kheatd.wait_until(alert, "the alert", interval=1))
        self.assertEqual(modules["event"], GUEST_EVENT)
        self.assertShare(row(modules, "burn_a")["charged"], modules["kernel"], at_least=0.5)
        self.assertEqual((sent["rule"], sent["module"]), ("hot", "burn_a"))
        listing = self.kheatd.json("annotate", "burn_a:burn_a_spin", "--since", "10m")
        self.assertTrue(listing["versions"][0]["has_code"], listing["versions"])

    def test_bpf_programs_keep_their_own_samples(self):
        run(WORKLOADS / "bpf_turns", 3, 0.3, "turn")
        self.kheatd.catch_up()
        self.assertEqual(misnamed(self.kheatd.stacks("--since", "10m", "--comm", "turn_*"), r"turn_\d+"), [])
        programs = self.kheatd.json("modules", "--since", "10m", "--module", "bpf:turn_*")
        self.assertEqual(len([each for each in programs["rows"] if each["charged"]]), 3)

    def test_a_stripped_program_in_a_system_call_has_a_whole_stack(self):
        dd = self.spawn("dd", "if=/dev/zero", "of=/dev/null", "bs=64k", cpu=1)

        def is_whole():
            stacks = self.kheatd.stacks("--for", "1s", "--pid", dd.pid, "--context", "syscall")
            return matching(user_stacks(stacks), r"^dd\+0x\w+;__libc_start_main;.*;read$")
        self.kheatd.wait_until(is_whole, "a whole stack")

    def test_python_has_its_frames(self):
        python = self.spawn("python3", "-S", "-c", "def knead():\n    while True: pass\nknead()", cpu=1)

        def is_named():
            stacks = self.kheatd.stacks("--for", "1s", "--pid", python.pid)
            return matching(user_stacks(stacks), r"^_start;.*;<module> \(<string>:3\);knead \(<string>:2\)$")
        self.kheatd.wait_until(is_named, "Python's frames")

    @needs_tracers
    def test_a_wait_has_its_cause_and_its_waker(self):
        waits = self.kheatd.json("latency", "--", WORKLOADS / "waits", "pipe", 2, 300)
        pipe = row(waits, cause="pipe")
        self.assertEqual((pipe["count"], pipe["wakers"][0]["name"]), (2, "feeder"))

    @needs_tracers
    def test_the_waits_of_a_stripped_program_have_whole_stacks(self):
        tail = self.spawn("tail", "--follow", "---disable-inotify", "--sleep-interval=0.05", "/etc/passwd")

        def is_whole():
            stacks = self.kheatd.stacks("--off-cpu", "--all", "--for", "1s", "--pid", tail.pid)
            return matching(user_stacks(stacks), r"^tail\+0x\w+;__libc_start_main;.*;clock_nanosleep$")
        self.kheatd.wait_until(is_whole, "a whole stack")

    @needs_tracers
    def test_interrupts_are_timed(self):
        handlers = self.kheatd.json("latency", "--irq", "--for", "1s", "--limit", 0)
        tick = "local timer" if ARCH == "amd64" else "arch_timer_handler_virt"
        self.assertGreater(row(handlers, cause=tick)["count"], 5)

    @needs_tracers
    def test_a_tracepoint_is_charged_to_the_module_that_fires_it(self):
        with self.module("dropper"):
            modules = self.kheatd.json("modules", "-e", "skb:kfree_skb", "--", *dropping(20))
        dropper = row(modules, "dropper")
        self.assertEqual((dropper["charged_count"], dropper["contexts"]), (20, {"syscall": 20}))
        self.assertRegex(dropper["hottest_function"], "^(kfree_skb|sk_skb_reason_drop)")
