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

    def test_device_that_keeps_a_cpu_in_its_handler_is_an_interrupt_storm(self):
        self.module("slow_irq", only_device=1)
        daemon = self.daemon(cpu=1)
        self.spawn("sh", "-c", "while :; do read -r _ </proc/slow_irq; done")
        found = daemon.wait_until(lambda: daemon.json("why", "--for", "3s")["rows"], "a finding")[0]
        self.assertEqual(found["id"], "interrupt-storm")
        self.assertIn("slow_irq", daemon.kheat(*found["command"], "--since", "3s").stdout)


class ContextSwitches(TestCase):
    def test_a_sample_in_a_switch_never_gets_the_other_tasks_callers(self):
        self.assertOwnCallers(self.daemon("--frequency", 999, cpu=0, config='[sampling]\ndisable = ["ring_fallback"]'))

    def test_nor_does_a_sample_from_the_ring(self):
        daemon = self.daemon("--frequency", 999, cpu=0)
        self.workload("bpf_attach", WORKLOADS / "tracers.bpf.o", "classic_tracepoint")
        self.assertOwnCallers(daemon)
        self.assertGreater(daemon.counter("sampler.ring_samples"), 1000)

    def assertOwnCallers(self, daemon):
        for name in "left", "right":
            self.spawn("setarch", "-R", WORKLOADS / "yields", name, cpu=1).wait_for_log("ready")

        def stacks_are_whole():
            return any("main" in frames for frames, _ in daemon.stacks("--for", "1s", "--comm", "right"))

        daemon.wait_until(stacks_are_whole, "libc's unwind table")
        stacks = []

        def switching():
            return sum(n for frames, n in stacks if "__schedule_[k]" in frames)

        # The scheduler's share of the CPU differs from one emulating host to the next.
        def has_met_many_switches():
            stacks.extend(daemon.stacks("--for", "8s", "--cpu", 1))
            return switching() > 200

        daemon.wait_until(has_met_many_switches, "200 samples in the scheduler")
        callers = collections.Counter()
        for frames, count in stacks:
            for caller in {"left", "right"} & set(frames[1:]):
                callers[frames[0], caller] += count
        print(f"{switching()} samples in the scheduler; by thread and caller: {dict(callers)}")
        wrong = [f"{n} {';'.join(frames)}" for frames, n in stacks if {"left", "right"} <= set(frames)]
        self.assertEqual(callers.keys(), {("left", "left"), ("right", "right")}, "\n".join(wrong))
