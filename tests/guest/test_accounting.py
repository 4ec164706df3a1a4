"""Every sample is stored, idle or lost, and CPU time comes out right."""

import contextlib
import json
import re
from pathlib import Path

from support import GUEST_EVENT, WORKLOADS, Daemon, TestCase, names, sysctl, wait_for
from support.machine import not_on

RATE_LIMIT = Path("/proc/sys/kernel/perf_event_max_sample_rate")


def set_rate_limit(hertz):
    """The kernel takes a limit only while it may lower it too, and on arm64 it soon does."""
    def holds():
        with sysctl("kernel.perf_cpu_time_max_percent", 25):
            RATE_LIMIT.write_text(str(hertz))
        return int(RATE_LIMIT.read_text()) == hertz

    wait_for(holds, f"the kernel to keep a limit of {hertz}")


@contextlib.contextmanager
def rate_limit(hertz):
    before = int(RATE_LIMIT.read_text())
    set_rate_limit(hertz)
    try:
        yield
    finally:
        set_rate_limit(before)


class Accounting(TestCase):
    def assert_reads_as_one_cpu(self, daemon):
        """A busy host keeps time from an emulated CPU, so the spinner counts the time that it got."""
        frequency = daemon.json("top", "--for", "100ms")["frequency"]
        done = daemon.kheat("top", "--json", "--by", "thread", "--",
                            "taskset", "-c", 1, WORKLOADS / "ticks", 3, frequency)
        top = json.loads(done.stdout)
        self.assertAccounted(top)
        self.assertEqual(top["event"], GUEST_EVENT)
        # Its time in interrupts has a row of its own.
        rows = [each for each in top["rows"] if each["name"].startswith("ticking")]
        cores = sum(each["self_cores"] for each in rows)
        self.assertLess(cores, 1.03)
        # Lost samples are in no row. Each stands for as much time as one that is.
        stored = sum(each["self"] for each in rows)
        seconds = cores * top["covered_seconds"] * (1 + top["lost"] / stored)
        self.assertGreater(seconds, int(done.stderr) / frequency - 0.15, top)

    def follow_hot_path(self, daemon):
        """Runs thousands of call paths and then one. Returns `top` for the whole of it."""
        since = daemon.catch_up()
        self.workload("many_paths", 2, cpu=1).wait_for_log("hot")

        def hot_path_leads():
            stacks = daemon.stacks("--for", "1s", "--comm", "many_paths")
            hot = sum(n for stack, n in stacks if stack[-3:] == ["main", "hot_caller", "hot_leaf"])
            return 2 * hot > sum(n for _, n in stacks)

        daemon.wait_until(hot_path_leads, "the hot path to have most of the samples")
        return daemon.json("top", "--since", since)


class Defaults(Accounting):
    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon(cpu=0))

    def test_spinner_reads_as_one_cpu(self):
        self.assert_reads_as_one_cpu(self.kheatd)

    def test_many_call_paths_lose_nothing(self):
        top = self.follow_hot_path(self.kheatd)
        self.assertAccounted(top)
        self.assertEqual(top["lost"], 0)

    @not_on("6.12-nmi", "arm64")
    def test_it_uses_cycles_only_with_a_pmu_and_says_what_it_misses_without_an_nmi(self):
        self.assertEqual(self.kheatd.json("top", "--for", "1s")["event"], GUEST_EVENT)
        self.assertIn("interrupts off", self.kheatd.kheat("modules").stdout)

    def test_rate_limit_lowered_during_the_run_is_obeyed_and_reported(self):
        with rate_limit(50):
            wait_for(lambda: self.kheatd.json("top", "--for", "1s")["frequency"] <= 50,
                     "the frequency to fall", timeout=30)
            self.assertIn("perf_event_max_sample_rate", self.kheatd.kheat("status").stdout)
            self.assert_reads_as_one_cpu(self.kheatd)


class Cramped(Accounting):
    """Tiny tables, and a kernel that refuses the frequency."""

    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(rate_limit(50))
        cls.kheatd = cls.enterClassContext(
            Daemon("--frequency", 99, config="[sampling]\ntable_rows = 16", cpu=0))

    def test_tiny_tables_count_what_they_lose(self):
        def with_losses():
            top = self.follow_hot_path(self.kheatd)
            self.assertAccounted(top)
            return top["lost"] > 0 and top

        # A guest that waits for its host may take too few samples to fill even these tables.
        top = self.kheatd.wait_until(with_losses, "a full table")
        self.assertEqual(sum(top["lost_by_reason"].values()), top["lost"])
        self.assertRegex(self.kheatd.kheat("top", "--since", top["from"]).stdout, r"\d lost")

    def test_refused_frequency_is_lowered_with_a_warning(self):
        self.assertIn("perf_event_max_sample_rate", self.kheatd.log())
        self.assertLessEqual(self.kheatd.json("top", "--for", "1s")["frequency"], 50)

    def test_spinner_still_reads_as_one_cpu(self):
        self.assert_reads_as_one_cpu(self.kheatd)


class Scope(Accounting):
    def test_pid_records_a_process_and_its_descendants_and_nothing_else(self):
        self.module("burn_a")
        self.workload("spin", 0, "stranger")
        # One child predates the daemon, and one is an orphan that starts later.
        family = self.spawn("sh", "-c", f"spin 0 elder & until [ -e {self.tmp}/go ]; do sleep 0.2;"
                                        " done; (spin 0 orphan &); wait")
        family.wait_for_log("ready")
        daemon = self.daemon(pid=family.pid)
        (self.tmp / "go").touch()
        wait_for(lambda: {"elder", "orphan"} <=
                 set(names(daemon.json("top", "--by", "thread", "--for", "1s"))), "both children")
        seen = names(daemon.json("top", "--by", "thread", "--since", "10m"))
        self.assertEqual([name for name in seen
                          if not re.match(r"(sh|sleep|spin|elder|orphan)\b", name)], [])
