"""Samples that come as NMIs, as those of `cycles` do on x86-64."""

import collections
from pathlib import Path

from support import WORKLOADS, TestCase, row

ARCHITECTURES = ["arm64"]
KERNELS = ["6.12-nmi"]


class InterruptsOff(TestCase):
    def test_code_with_interrupts_off_gets_its_own_time_and_context(self):
        self.module("slow_irq")
        daemon = self.daemon(cpu=1)
        since = daemon.catch_up()
        runs = [Path("/proc/slow_irq").read_text().split() for _ in range(8)]
        selection = ["--since", since, "--until", daemon.catch_up(), "--module", "slow_irq"]
        stacks = daemon.stacks(*selection)
        spent = [sum(map(int, each)) / 1e9 for each in zip(*runs)]
        unseen = daemon.json("top", *selection)["unseen"] / 99
        for handler, truth in zip(("device", "hrtimer", "timer"), spent):
            seconds = sum(n for frames, n in stacks if f"slow_irq_{handler}_[k]" in frames) / 99
            print(f"{handler}: {seconds / truth:.3f} of {truth:.2f} s; {unseen:.2f} s unseen")
            with self.subTest(handler):
                self.assertTrue(0.9 * truth - unseen < seconds < 1.1 * truth)

        module = row(daemon.json("modules", *selection), "slow_irq")
        self.assertShare(module["contexts"]["hardirq"], module["charged"], at_least=0.6, at_most=0.73)
        self.assertShare(module["contexts"]["softirq"], module["charged"], at_least=0.27, at_most=0.4)
        self.assertNotIn("interrupts off", daemon.kheat("modules", *selection).stdout)
        self.assertNotIn("interrupts off", daemon.kheat("status", "-v").stdout)


class ContextSwitches(TestCase):
    def test_a_sample_in_a_switch_never_gets_the_other_tasks_callers(self):
        daemon = self.daemon("--frequency", 999, cpu=0)
        for name in "left", "right":
            self.spawn("setarch", "-R", WORKLOADS / "yields", name, cpu=1).wait_for_log("ready")

        def stacks_are_whole():
            return any("main" in frames for frames, _ in daemon.stacks("--for", "1s", "--comm", "right"))

        daemon.wait_until(stacks_are_whole, "libc's unwind table")
        stacks = daemon.stacks("--for", "8s", "--cpu", 1)
        callers = collections.Counter()
        for frames, count in stacks:
            for caller in {"left", "right"} & set(frames[1:]):
                callers[frames[0], caller] += count
        switching = sum(n for frames, n in stacks if "__schedule_[k]" in frames)
        print(f"{switching} samples in the scheduler; by thread and caller: {dict(callers)}")
        self.assertGreater(switching, 200)
        self.assertEqual(callers.keys(), {("left", "left"), ("right", "right")})
