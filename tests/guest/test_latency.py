"""kheat latency, against waits and interrupt handlers whose lengths are known."""

import json
import time
from datetime import datetime
from pathlib import Path

from support import ARCH, WORKLOADS, Daemon, Module, Process, TestCase, offline_cpu, row, run, wait_for
from support.machine import PREEMPT_RT, not_on
from support.user_code import matching, user_stacks

WAITS = WORKLOADS / "waits"


def traced(daemon, options, *command):
    """The answer over a command's life, and the numbers that the command printed."""
    done = daemon.kheat("latency", "--json", *options, "--", *command)
    return json.loads(done.stdout), [float(word) for word in done.stderr.split()]


class Traced(TestCase):
    CONFIG = ""

    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(Module("locker"))
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 11, config=cls.CONFIG))

    def assertNear(self, found, truth):
        self.assertAlmostEqual(found, truth, delta=0.05 * truth)


class AlwaysOn(Traced):
    CONFIG = '[trace]\nalways = ["latency"]'

    @classmethod
    def setUpClass(cls):
        cls.sleeper = cls.enterClassContext(Process("sleep", "infinity"))
        super().setUpClass()

    @not_on("5.10", ARCH)
    def test_a_thread_that_slept_before_tracing_has_a_whole_stack(self):
        def is_whole():
            stacks = self.kheatd.stacks("--off-cpu", "--all", "--for", "1s", "--pid", self.sleeper.pid)
            return matching(user_stacks(stacks), r"^sleep\+0x\w+;__libc_start_main;")
        self.kheatd.wait_until(is_whole, "a whole stack")

    def waits_of(self, *arguments, options=()):
        answer, (truth,) = traced(self.kheatd, ["--by", "thread", *options], WAITS, *arguments)
        self.assertEqual(answer["tracing"]["lost"], 0)
        self.assertGreater(answer["tracing"]["cost_ms"], 0)
        return answer, truth

    def test_known_waits_get_their_cause_and_time(self):
        with self.subTest("a pipe, and who wrote to it"):
            answer, truth = self.waits_of("pipe", 3, 500)
            pipe = row(answer, "waits", cause="pipe")
            self.assertEqual((pipe["count"], pipe["kind"]), (3, "blocked"))
            self.assertNear(pipe["total_ms"], truth)
            self.assertEqual(pipe["wakers"][0]["name"], "feeder")
            self.assertTrue({"pipe_read", "anon_pipe_read"} & set(pipe["stacks"][0]["frames"]), pipe["stacks"])
            # The first wait can end before the program's symbols are read.
            self.assertIn("be_fed", [frame for stack in pipe["stacks"] for frame in stack["frames"]])
            self.assertNotIn("sleep", [each["cause"] for each in answer["rows"]])

        with self.subTest("a sleep, only with --all"):
            answer, truth = self.waits_of("sleep", 2, 600, options=["--all"])
            sleep = row(answer, "waits", cause="sleep")
            self.assertEqual((sleep["count"], sleep["kind"]), (2, "idle"))
            self.assertNear(sleep["total_ms"], truth)
            self.assertRegex(sleep["wakers"][0]["name"], r"^(ktimers|ksoftirqd)/" if PREEMPT_RT else r"^\[interrupt]$")

        with self.subTest("two spinners on one CPU"):
            answer, (truth,) = traced(self.kheatd, ["--comm", "spinner"], WAITS, "spin", 1500)
            queued = row(answer, cause="waiting for a CPU")
            self.assertEqual(queued["kind"], "run_queue")
            self.assertNear(queued["total_ms"], truth)
            self.assertEqual(queued["wakers"][0]["name"], "spinner")

        with self.subTest("a contended mutex in a module"):
            answer, _ = traced(self.kheatd, ["--by", "module", "--comm", "waits"],
                               WAITS, "write", "/proc/locker", "contend")
            truth = int(Path("/sys/module/locker/parameters/waited_us").read_text()) / 1000
            mutex = row(answer, "locker", cause="kernel mutex")
            self.assertNear(mutex["total_ms"], truth)
            self.assertEqual(mutex["wakers"][0]["name"], "holder")
            lock = r"(\S*(schedule|rt_mutex)\S*;)+" if PREEMPT_RT else "mutex_lock;"
            self.assertRegex(";".join(mutex["stacks"][0]["frames"]), rf"^{lock}locker_contend \[locker];")

        with self.subTest("an unmatched wait shows its function"):
            answer, _ = self.waits_of("write", "/proc/locker", "ponder")
            self.assertEqual(row(answer, "waits", cause="locker_ponder")["count"], 1)

    def limited_cgroup(self):
        """A new cgroup with one called `inner` below it. Only a quota keeps it from a CPU."""
        Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+cpu")
        self.addCleanup(Path("/sys/fs/cgroup/cgroup.subtree_control").write_text, "-cpu")
        limited = Path("/sys/fs/cgroup/limited")
        for cgroup in limited, limited / "inner":
            cgroup.mkdir()
            self.addCleanup(cgroup.rmdir)
        (limited / "cgroup.subtree_control").write_text("+cpu")
        (limited / "cpu.weight").write_text("10000")
        return limited

    def test_a_cgroups_first_throttling_holds_the_threads_already_queued(self):
        limited = self.limited_cgroup()
        script = f"""
            sh -c 'echo $$ >{limited}/inner/cgroup.procs; exec {WAITS} spin 600000' &
            until [ "$(cat /proc/$!/task/*/comm | grep -c spinner)" = 2 ]; do sleep 0.1; done
            echo 1000 1000000 >{limited}/cpu.max
            sleep 2
            echo max >{limited}/cpu.max
            kill $!; wait"""
        answer, _ = traced(self.kheatd, ["--by", "thread", "--comm", "spinner"], "sh", "-c", script)
        longest = sorted(answer["rows"], key=lambda each: -each["max_ms"])[:2]
        self.assertEqual([each["cause"] for each in longest], ["throttled by its cgroup"] * 2)

    def test_a_wait_for_a_quota_is_told_from_a_wait_for_a_cpu(self):
        limited = self.limited_cgroup()

        def under_quota(quota, script):
            """A command that runs the script one level below the cgroup with the quota."""
            (limited / "cpu.max").write_text(quota)
            return ["sh", "-c", f"echo $$ >{limited}/inner/cgroup.procs; {script}"]

        with self.subTest("the thread that ran and the one behind it"):
            answer, (truth,) = traced(self.kheatd, ["--by", "thread", "--comm", "spinner"],
                                      *under_quota("20000 100000", f"exec {WAITS} spin 1500"))
            throttled = [each for each in answer["rows"] if each["cause"] == "throttled by its cgroup"]
            self.assertEqual([each["wakers"] for each in throttled], [[], []])
            # The threads read the scheduler's figure before they end, and are throttled after that too.
            self.assertGreater(answer["throttled_ms"], 0.7 * truth)
            self.assertShare(answer["throttled_ms"], answer["run_queue_ms"], at_least=0.7)
            stat = dict(line.split() for line in (limited / "cpu.stat").read_text().splitlines())
            self.assertLess(answer["throttled_ms"] / 2, 1.25 * int(stat["throttled_usec"]) / 1000)
            self.assertRegex(self.kheatd.kheat("latency", "--since", answer["from"]).stdout,
                             r"(?s), throttled \d.*cpu\.max")

        with self.subTest("a thread that wakes while its cgroup is throttled"):
            script = f"spin 0 & {WAITS} sleep 10 47; kill $!; wait"
            done = self.kheatd.kheat("latency", "--json", "--comm", "waits", "--",
                                     "taskset", "-c", 1, *under_quota("30000 100000", script))
            answer = json.loads(done.stdout)
            woken = row(answer, cause="throttled by its cgroup")["stacks"]
            # A kernel with this function lets the thread finish its system call first.
            if b"\0throttle_cfs_rq_work\0" not in Path("/sys/kernel/btf/vmlinux").read_bytes():
                woken = [stack for stack in woken if "do_nanosleep" in stack["frames"]]
            self.assertGreaterEqual(sum(stack["count"] for stack in woken), 3)

        with self.subTest("a quota that is no longer reached"):
            answer, (truth,) = traced(self.kheatd, ["--comm", "spinner"],
                                      *under_quota("300000 100000", f"exec {WAITS} spin 1000"))
            self.assertEqual(answer["throttled_ms"], 0)
            self.assertNear(row(answer, cause="waiting for a CPU")["total_ms"], truth)

    @not_on("6.12-nmi", "arm64")  # It has no null_blk.
    def test_disk_waits_are_told_apart(self):
        # The disk's 200 ms begin before the thread sleeps, and a busy host can stop it in between.
        self.module("null_blk", irqmode=2, completion_nsec=200_000_000, gb=1)
        answer, _ = self.waits_of("disk", "/dev/nullb0")
        for cause in "fsync", "disk read", "page fault":
            self.assertGreater(row(answer, "waits", cause=cause)["max_ms"], 100)


class Rules(Traced):
    CONFIG = """
        [[alert]]
        name = "stalls"
        measure = "waits"
        exclude = "9p*"
        above = "150%"
        for = "2s"
        """

    def test_a_deadlock_in_a_module_raises_an_alert(self):
        stuck = [self.workload("waits", "write", "/proc/locker", order) for order in ("ab", "ba")]
        [alert] = wait_for(lambda: self.kheatd.json("alerts", "--module", "locker")["rows"], "an alert")
        self.assertEqual((alert["rule"], alert["measure"], alert["state"]), ("stalls", "waits", "firing"))
        evidence = self.kheatd.json("alerts", "show", alert["id"])["evidence"]
        self.assertIn("locker_take_both [locker]", evidence["stacks"][0]["frames"])
        self.assertEqual({each["pid"] for each in evidence["processes"]}, {each.pid for each in stuck})
        self.assertIn("waits in module locker", self.kheatd.kheat("alerts", "check", status=2).stdout)
        self.kheatd.kheat("alerts", "show", alert["id"], "-o", self.tmp / "alert.html")
        self.assertIn("one thread", (self.tmp / "alert.html").read_text())

        self.kheatd.catch_up()
        for each in stuck:
            each.close()
        wait_for(lambda: self.kheatd.json("alerts", "show", alert["id"])["state"] == "resolved",
                 "the alert to resolve")
        tried = self.kheatd.json("alerts", "try", "--measure", "waits", "--module", "locker",
                                 "--above", "150%", "--lasting", "2s")
        self.assertNear(row(tried, module="locker")["peak_cores"], 2)

    def test_a_reload_adds_a_rule_on_interrupts_that_sees_at_once(self):
        self.enterContext(offline_cpu(1))
        self.module("slow_irq")
        # The windows of a quiet host queue up unjudged, and these have no trace.
        kheatd = self.enterContext(Daemon("--frequency", 11))
        kheatd.kheat("top", "--for", "7s")
        kheatd.config.write_text('[[alert]]\nname = "irq"\nmeasure = "interrupts"\n'
                                 'above = "20%"\nfor = "2s"')
        reloaded = time.time()
        run("kheatd", "--config", kheatd.config, "--reload", kheatd.pid)
        # The slow handlers would leave the only CPU little time to attach it.
        wait_for(lambda: kheatd.counter("trace.irq.attached"), "the trace")

        def alerts():
            run("cat", "/proc/slow_irq")
            return [each for each in kheatd.json("alerts")["rows"] if each["module"]]

        [alert] = wait_for(alerts, "an alert")
        self.assertEqual((alert["state"], alert["module"]), ("firing", "slow_irq"))
        # The rule is rightly blind for a while if emulation takes over 5 s to attach the trace.
        for each in kheatd.json("alerts")["rows"]:
            if not each["module"]:
                self.assertGreater(datetime.fromisoformat(each["fired"]).timestamp(), reloaded + 4)
        handlers = kheatd.json("alerts", "show", alert["id"])["evidence"]["entry_points"]
        self.assertCountEqual([each["name"] for each in handlers],
                              ["slow_irq_device", "slow_irq_hrtimer", "slow_irq_timer"])


class OnDemand(Traced):
    def test_deadlocks_from_before_the_trace_are_listed(self):
        in_kernel = [self.workload("waits", "write", "/proc/locker", order) for order in ("ab", "ba")]
        self.workload("waits", "deadlock").wait_for_log("ready")
        for each in in_kernel:
            wait_for(lambda: "locker_take_both" in open(f"/proc/{each.pid}/stack").read()
                     and ") D " in open(f"/proc/{each.pid}/stat").read(), "the deadlock")
        self.kheatd.catch_up()
        answer = self.kheatd.json("latency", "--for", "500ms")

        for each in in_kernel:
            thread = row({"rows": answer["blocked"]}, pid=each.pid)
            self.assertEqual((thread["cause"], thread["function"], thread["module"]),
                             ("kernel mutex", "locker_take_both", "locker"))
            self.assertTrue(thread["uninterruptible"])
            self.assertTrue(1500 <= thread["waiting_ms"] < 100_000, thread)
        self.assertEqual([each["cause"] for each in answer["blocked"]
                          if each["name"] == "deadlocked"], ["futex", "futex"])
        self.assertIn("locker_take_both, for locker", self.kheatd.kheat("latency", "--for", "500ms").stdout)

    def test_slow_handlers_are_timed_and_named(self):
        # This patches dozens of tracepoints into hot code. If the runner has had to use QEMU 7.2, a
        # second CPU can keep a stale translation of it.
        self.enterContext(offline_cpu(1))
        self.module("slow_irq")
        answer, truths = traced(self.kheatd, ["--irq", "--by", "cpu"], "cat", "/proc/slow_irq")
        kinds = [("device", "hardirq", "slowcard"), ("hrtimer", "hardirq", "hrtimer"),
                 ("timer", "softirq", "timer")]
        for (name, context, source), nanoseconds in zip(kinds, truths):
            handler = row(answer, cause=f"slow_irq_{name}")
            self.assertEqual((handler["module"], handler["context"], handler["cpu"], handler["count"]),
                             ("slow_irq", context, 0, 5))
            self.assertIn(source, handler["source"])
            self.assertNear(handler["total_ms"], nanoseconds / 1e6)
            self.assertGreaterEqual(handler["max_ms"], 40)
        tick = "local timer" if ARCH == "amd64" else "arch_timer_handler_virt"
        self.assertGreater(row(answer, cause=tick, cpu=0)["count"], 5)
        self.assertGreaterEqual(row(answer, cause="irq work", cpu=0)["count"], 5)

    def test_nothing_is_attached_or_claimed_while_nobody_asks(self):
        wait_for(lambda: self.kheatd.counter("trace.latency.attached") == 0, "the last question")
        programs = run("grep", "bpf_prog_.*_kheat_", "/proc/kallsyms").stdout
        self.assertIn("kheat_sample", programs)
        self.assertNotRegex(programs, "kheat_(wait|irq|kvm)")
        self.kheatd.kheat("latency", "--for", "100ms")
        self.kheatd.catch_up()
        self.assertNotIn("kheat_", self.kheatd.kheat("events", "--limit", 0).stdout)
        refusal = self.kheatd.kheat("latency", "--irq", "--since", "2h", "--until", "1h", status=1)
        self.assertIn("were not traced", refusal.stderr)
        self.assertIn("--for", refusal.stderr)
