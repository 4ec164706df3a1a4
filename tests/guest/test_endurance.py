"""Faults that need a whole machine. Each shows, and the daemon recovers from it."""

import os
import signal
from pathlib import Path

from support import WORKLOADS, Daemon, TestCase, misnamed, names, run, wait_for
from support.usage import children

# The kernel on which reading user memory from the sampling interrupt once deadlocked.
KERNELS = ["6.1"]


class Endurance(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 299))

    def wait_for_row(self, view, name):
        self.kheatd.wait_until(lambda: name in names(self.kheatd.json(view, "--for", "1s")),
                               f"{name} to be named", timeout=45)

    def test_overflowing_side_band_misnames_nothing(self):
        self.kheatd.send_signal(signal.SIGSTOP)
        try:
            run("taskset", "-c", 1, WORKLOADS / "bpf_turns", 1, 0.2, "before")
            run("taskset", "-c", 1, WORKLOADS / "bpf_churn", 0, 0, 1500)
            run("taskset", "-c", 1, WORKLOADS / "bpf_turns", 3, 0.2, "unheard")
            self.workload("bpf_turns", 1, 0, "survivor", cpu=1).wait_for_log("survivor_0")
        finally:
            self.kheatd.send_signal(signal.SIGCONT)
        self.wait_for_row("modules", "survivor_0")
        self.assertGreater(self.kheatd.counter("side_band.overflows"), 0)
        stacks = self.kheatd.stacks("--since", "10m")
        self.assertEqual(misnamed(stacks, r"(?:before|unheard|survivor)_\d"), [])
        self.assertNotIn("passing_[k]", {stack[-1] for stack, _ in stacks})
        self.assertAccounted(self.kheatd.json("top", "--since", "10m"))

    def test_a_fork_storm_does_not_keep_the_collector_from_its_tables(self):
        start = self.kheatd.catch_up()
        run(WORKLOADS / "fork_storm", 200, 5)
        self.kheatd.catch_up()
        top = self.kheatd.json("top", "--since", start)
        self.assertShare(top["lost"], top["samples"], at_most=0.03)

    def test_only_the_collector_runs_ahead_of_other_tasks(self):
        [child] = children(self.kheatd.pid)
        os.kill(child, signal.SIGKILL)
        [successor] = wait_for(lambda: set(children(self.kheatd.pid)) - {child}, "a new child")
        tasks = [*Path(f"/proc/{self.kheatd.pid}/task").iterdir(), Path(f"/proc/{successor}")]
        ahead = [(task / "comm").read_text() for task in tasks
                 if os.getpriority(os.PRIO_PROCESS, int(task.name)) < 0]
        self.assertEqual(ahead, ["collector\n"])

    def test_sampling_threads_as_they_are_created_does_not_lock_up_the_machine(self):
        for cpu in (0, 1):
            self.workload("thread_churn", cpu=cpu).wait_for_log("ready")
        top = self.kheatd.json("top", "--for", "2s", "--comm", "thread_churn", "--kernel")
        self.assertGreater(top["matched"], 50)
