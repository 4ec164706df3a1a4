"""Events of modules, and what tracing them must not do to the host."""

import json
from pathlib import Path

from support import KHEAT, WORKLOADS, Machine, Module, TestCase, row, run, wait_for
from support.events import count_in, dropping, perf_stat
from support.machine import offline_cpu
from support.perf import PERF

MATRIX_ONLY = True
MACHINE = Machine(in_turns=True)

OWN = "dropper:dropper_dropped"


class Events(TestCase):
    time_limit = 600

    def test_a_modules_tracepoint_is_counted_in_every_context_and_lets_rmmod_remove_it(self):
        daemon = self.daemon(config=f'[trace]\nevents = ["{OWN}"]')
        self.assertIn("waits for a module", daemon.feature("trace_events")["reason"])
        for _ in range(2):
            with Module("dropper") as module:
                wait_for(lambda: daemon.counter("trace.events.attached"), "the tracepoint")
                run("lsmod")
                since = daemon.catch_up()
                run(*dropping(30))
                run(*dropping(-20))
                self.assertEqual(Path("/sys/module/dropper/refcnt").read_text(), "1\n")
                module.unload()
            daemon.catch_up()
            dropper = row(daemon.json("modules", "-e", OWN, "--since", since), "dropper")
            self.assertEqual((dropper["self_count"], dropper["hottest_function"]), (50, "dropper_drop"))
            self.assertEqual(dropper["contexts"], {"syscall": 30, "softirq": 20})
            wait_for(lambda: not daemon.counter("trace.events.attached"), "the tracepoint to go")

    def test_a_hot_tracepoint_keeps_its_total_and_does_not_blind_the_sampler(self):
        self.module("dropper")
        daemon = self.daemon()
        since = daemon.catch_up()
        modules = daemon.json("modules", "-e", "skb:kfree_skb", "--", *dropping(300000))
        self.assertTrue(modules["sampled"])
        self.assertAlmostEqual(row(modules, "dropper")["charged_count"], 300000, delta=0.05 * 300000)
        # The kernel withholds every sample that falls in a classic tracepoint's program.
        self.assertGreater(row(daemon.json("modules", "--since", since), "kheat_tracepoint")["charged"], 0)

    def test_totals_agree_with_perf_stat(self):
        daemon = self.daemon()
        for event, kind, count, pause in [("page-faults", "faults", 20000, 0), ("context-switches", "naps", 300, 0),
                                          ("syscalls:sys_exit_getppid", "calls", 100, 10000)]:
            with self.subTest(event):
                # Both see one run, since the number of preemptions differs from one run to the next.
                counting = perf_stat(event, WORKLOADS / "occurs", kind, count, pause, perf=PERF)
                done = daemon.kheat("top", "--json", "-e", event, "--by", "comm", "--", *counting)
                ours = row(json.loads(done.stdout), "occurs")["self_count"]
                self.assertAlmostEqual(ours / count_in(done.stderr, event), 1, delta=0.02)

    def test_an_event_follows_a_cpu_that_goes_and_comes_back(self):
        daemon = self.daemon(config='[trace]\nevents = ["context-switches"]')
        with offline_cpu(1):
            daemon.catch_up()
        self.workload("occurs", "naps", 1e9, cpu=1)
        wait_for(lambda: daemon.json("top", "-e", "cs", "--cpu", 1, "--comm", "occurs", "--for", "1s")["matched"],
                 "events on that CPU")

    def test_a_cpu_that_is_left_out_has_no_event_until_a_question_names_it(self):
        daemon = self.daemon(config='[sampling]\ncpus = "0"')
        self.workload("occurs", "naps", 1e9, cpu=1)
        for event in "context-switches", "sched:sched_switch":
            with self.subTest(event):
                wait_for(lambda: daemon.json("top", "--for", "1s").get("left_out_cpus"), "CPU 1 to be left out")
                top = daemon.json("top", "-e", event, "--comm", "occurs", "--for", "1s")
                self.assertEqual((top["matched"], top["left_out_cpus"]), (0, "1"))
                self.assertGreater(daemon.json("top", "-e", event, "--cpu", 1, "--for", "1s")["matched"], 0)

    def test_tracepoints_under_locks_and_in_the_tracers_own_way_do_no_harm(self):
        daemon = self.daemon(config='[trace]\nalways = ["latency"]')
        known = {each["name"] for each in daemon.json("events", "--list")["rows"]}
        events = sorted(known & {"lock:contention_begin", "lock:contention_end", "exceptions:page_fault_kernel",
                                 "ipi:ipi_send_cpu", "irq_vectors:irq_work_entry", "tlb:tlb_flush",
                                 "timer:hrtimer_start", "kmem:kmalloc"})
        script = f"{WORKLOADS}/occurs maps 3000; python3 -c 'import json'; {KHEAT} --version"
        daemon.kheat("record", "-e", ",".join(events), "-o", self.tmp / "all.kheat", "--", "sh", "-c", script,
                     timeout=560)
        self.assertGreater(daemon.json("top", "-e", "kmem:kmalloc", "--since", "5m")["count"], 0)
        self.assertEqual(daemon.counter("collector.failures"), 0)
