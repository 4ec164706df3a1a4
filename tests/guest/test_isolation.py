"""A nohz_full CPU gets no interrupt from kheatd, unless somebody asks for its samples."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

from support import KHEAT, WORKLOADS, Machine, TestCase, kheat, names, offline_cpu, row, wait_for
from support.machine import not_on

# Without isolcpus, only kheatd itself keeps its threads off the CPU.
MACHINE = Machine(cmdline="nohz_full=1 irqaffinity=0")

# What the kernel's own housekeeping sends in a few seconds. One IPI for each window would be more.
BACKGROUND = 2


def interrupts_on_cpu_1():
    lines = (line.split() for line in Path("/proc/interrupts").read_text().splitlines()[1:])
    return {f"{words[0]} {words[-1]}": int(words[2]) for words in lines if len(words) > 3}


def interrupts_during(seconds):
    before = interrupts_on_cpu_1()
    time.sleep(seconds)
    return {name: count - before[name] for name, count in interrupts_on_cpu_1().items()
            if count > before[name]}


def move_everything_to_cpu_0():
    """Newer kernels keep their threads and work queues off a CPU only if it is in isolcpus too."""
    Path("/sys/devices/virtual/workqueue/cpumask").write_text("1")
    for process in Path("/proc").glob("[0-9]*"):
        # It is bound to its CPU, or has ended.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(int(process.name), {0})


@not_on("5.10", "amd64")  # It is built without nohz_full.
class Isolation(TestCase):
    def setUp(self):
        move_everything_to_cpu_0()

    def assert_left_alone(self):
        """The kernel disturbs a CPU now and then, but kheatd would do so in every stretch."""
        stretches = []
        while len(stretches) < 6:
            stretches.append(interrupts_during(4))
            if sum(stretches[-1].values()) <= BACKGROUND:
                return
        self.fail(f"CPU 1 got these interrupts: {stretches}")

    def assert_spinner_is_seen(self, top):
        self.assertGreater(row(top, "spin")["self_cores"], 0.5)
        self.assertEqual(top.keys() & {"left_out_cpus", "partly_sampled_cpus"}, set())


class ByDefault(Isolation):
    def test_only_a_question_about_the_time_ahead_interrupts_it(self):
        self.workload("spin", cpu=1)
        daemon = self.daemon(prefix=["taskset", "-c", "0-1"])
        since = daemon.catch_up()
        self.assert_left_alone()
        threads = Path(f"/proc/{daemon.pid}/task").iterdir()
        self.assertEqual({cpu for each in threads for cpu in os.sched_getaffinity(int(each.name))},
                         {0})

        whole = daemon.json("top", "--by", "cpu")
        self.assertEqual((whole["cpus"], whole["left_out_cpus"]), (1, "1"))
        self.assertIn("CPU 1 was left out", daemon.kheat("modules").stdout)
        self.assertIn("CPU 1 was left out", daemon.kheat("top", "--cpu", 1).stdout)
        self.assertIn("CPU 1 was left out", daemon.kheat("export").stderr)
        self.assertNotIn("left out", daemon.kheat("top", "--cpu", 0).stdout)
        self.assertIn("leaving out CPU 1", daemon.kheat("status").stdout)
        self.assertTrue(daemon.json("status")["healthy"])
        daemon.kheat("latency", "--irq", "--cpu", 1, "--for", "1s")
        daemon.kheat("events", "--cpu", 1, "--for", "1s")
        self.assertEqual(daemon.json("top", "--since", since)["left_out_cpus"], "1")

        top = daemon.json("top", "--by", "module", "--cpu", 1, "--for", "3s")
        self.assert_spinner_is_seen(top)
        self.assertEqual(daemon.json("top", "--since", since)["partly_sampled_cpus"], "1")
        self.assert_left_alone()

    def test_code_that_is_loaded_from_it_is_named_even_after_it_has_been_offline(self):
        daemon = self.daemon()
        with offline_cpu(1):
            pass
        daemon.catch_up()
        since = daemon.catch_up()
        os.sched_setaffinity(0, {1})
        self.workload("bpf_attach", WORKLOADS / "tracers.bpf.o", "costly_fexit")
        self.module("burn_a", cpu=0)
        os.sched_setaffinity(0, {0})
        self.spawn("dd", "if=/dev/urandom", "of=/dev/null", "bs=1")
        wait_for(lambda: {"burn_a", "costly_fexit"} <=
                 set(names(daemon.json("modules", "--for", "1s"))), "both to be named")
        events = daemon.json("events", "--since", since)
        for name in "burn_a", "costly_fexit":
            row(events, name, kind="load")

    def test_private_daemon_samples_it_only_while_its_command_runs_there(self):
        done = kheat("top", "--standalone", "--json", "--by", "module", "--",
                     "taskset", "-c", 1, WORKLOADS / "spin", 3)
        self.assert_spinner_is_seen(json.loads(done.stdout))

        self.workload("spin", cpu=1)
        elsewhere = self.spawn(KHEAT, "top", "--standalone", "--", "sh", "-c", "echo up; sleep 99")
        elsewhere.wait_for_log("up")
        self.assert_left_alone()


class WhenNamed(Isolation):
    def test_a_rule_or_the_list_has_it_sampled_until_a_reload_takes_that_back(self):
        self.workload("spin", cpu=1)
        rule = '[[alert]]\nname = "isolated"\ncpu = "1"\nabove = "5%"\n'
        daemon = self.daemon(config=rule)
        self.assert_spinner_is_seen(daemon.json("top", "--by", "module", "--for", "2s"))
        # The samples and a read for each window, and not the tick as well.
        self.assertLess(sum(interrupts_during(3).values()), 3 * 150)

        for config, left_out in ((rule + "enabled = false", "1"), ('[sampling]\ncpus = "1"', "0"),
                                 ('[sampling]\ncpus = "all"', None), ("", "1")):
            daemon.config.write_text(config)
            daemon.send_signal(signal.SIGHUP)
            wait_for(lambda: daemon.json("top", "--for", "1s").get("left_out_cpus") == left_out,
                     f"CPU {left_out} to be left out")
        self.assert_left_alone()
