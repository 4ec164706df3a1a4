"""PREEMPT_RT, where softirqs can be preempted and devices' handlers are threads."""

import json

from support import WORKLOADS, TestCase, offline_cpu, row, run, wait_for

ARCHITECTURES = ["amd64"]
KERNELS = ["6.12-rt"]
MATRIX_ONLY = True


class PreemptRt(TestCase):
    def load_preempted_handlers(self):
        # The handler's thread then has the same CPU as its rival.
        self.enterContext(offline_cpu(1))
        self.module("preempted_irq")
        run("chrt", "--fifo", "--pid", 90, run("pgrep", "-x", "rival").stdout.strip())

    def test_time_spent_preempted_is_not_the_handlers(self):
        self.load_preempted_handlers()
        daemon = self.daemon("--frequency", 11)
        done = daemon.kheat("latency", "--irq", "--json", "--limit", 0, "--", "cat", "/proc/preempted_irq")
        answer = json.loads(done.stdout)
        kinds = [("device", "kthread", "rtcard", 5), ("timer", "softirq", "timer", 5),
                 ("tasklet", "softirq", "tasklet", 10)]
        for (name, context, source, count), nanoseconds in zip(kinds, done.stderr.split(), strict=True):
            with self.subTest(name):
                handler = row(answer, cause=f"preempted_irq_{name}")
                self.assertEqual((handler["module"], handler["context"], handler["count"]),
                                 ("preempted_irq", context, count))
                self.assertIn(source, handler["source"])
                truth = int(nanoseconds) / 1e6
                self.assertAlmostEqual(handler["total_ms"], truth, delta=0.05 * truth)
        # The rival takes 1,200 ms, half of them from inside the TIMER softirq.
        self.assertLess(row(answer, cause="TIMER")["total_ms"], 100)
        self.assertEqual(answer["tracing"]["lost"], 0)
        self.assertRegex(daemon.kheat("latency", "--irq", "--since", answer["from"]).stdout,
                         r"(?s) ms in threads\n.* thread +preempted_irq_device ")

    def test_a_thread_that_preempts_a_softirq_is_not_in_it(self):
        self.load_preempted_handlers()
        daemon = self.daemon()
        top = daemon.json("top", "--", "cat", "/proc/preempted_irq")
        span = ["--since", top["from"], "--until", top["to"]]
        kthreads = daemon.json("top", *span, "--context", "kthread", "--limit", 0)
        rival = row(kthreads, "preempted_irq_rival")
        self.assertEqual(rival["total"], sum(
            count for stack, count in daemon.stacks(*span)
            if "preempted_irq_rival" in ";".join(stack) and "handle_softirqs" not in ";".join(stack)))
        self.assertGreater(rival["self"], 60)
        self.assertGreater(row(kthreads, "preempted_irq_device")["total"], 0)
        softirqs = daemon.json("top", *span, "--context", "softirq", "--limit", 0)
        for name in "timer", "tasklet":
            self.assertGreater(row(softirqs, f"preempted_irq_{name}")["total"], 0)

    def test_hrtimers_are_timed_though_the_kernel_skips_a_program(self):
        daemon = self.daemon("--frequency", 11, config='[trace]\nalways = ["irq"]')
        wait_for(lambda: daemon.counter("trace.irq.attached"), "the trace")
        run("mount", "-t", "bpf", "bpf", self.tmp)
        self.addCleanup(run, "umount", self.tmp)
        programs = {each.get("name"): each["id"] for each in json.loads(run("bpftool", "-j", "prog").stdout)}
        for name in "kheat_irq_hrtimer", "kheat_irq_hrtimer_end":
            run("bpftool", "prog", "pin", "id", programs[name], self.tmp / name)
            with self.subTest(name), self.module("hold_program", pinned=self.tmp / name):
                answer = daemon.json("latency", "--irq", "--limit", 0, "--", WORKLOADS / "waits", "sleep", 200, 2)
                # The spare has no spare itself, so an interrupt inside it now costs a few runs.
                self.assertLess(answer["tracing"]["lost"], 40)
                self.assertGreater(row(answer, cause="hrtimer_wakeup", context="softirq")["count"], 180)
                self.assertGreater(row(answer, cause="tick_nohz_handler", context="hardirq")["count"], 10)

    def test_a_wait_for_a_spinlock_is_named_so(self):
        # The rival needs the lock that the handler which it has preempted holds.
        self.load_preempted_handlers()
        done = self.daemon("--frequency", 11).kheat("latency", "--json", "--comm", "rival", "--",
                                                    "cat", "/proc/preempted_irq")
        wait = row(json.loads(done.stdout), cause="kernel spinlock")
        self.assertEqual(wait["kind"], "blocked")
        self.assertGreaterEqual(wait["count"], 10)
        self.assertIn("preempted_irq_rival [preempted_irq]", wait["stacks"][0]["frames"])
