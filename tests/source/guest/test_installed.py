"""`cmake --install` in a root where test_builds.py has built a clone."""

import json
from pathlib import Path

from support import ARCH, TestCase, folded_stacks, row, run, wait_for, was_running
from support.machine import KERNEL

# Seconds for one command, with every file of the root read through 9p under emulation.
SLOW = 300
HAS_LOCK_TRACEPOINTS = KERNEL >= (5, 19)


def kheat(*arguments, **options):
    return run("/usr/local/bin/kheat", *arguments, timeout=SLOW, **options).stdout


def ask(*arguments, **options):
    return json.loads(kheat("--json", *arguments, **options))


class Installed(TestCase):
    time_limit = 3 * SLOW

    @classmethod
    def setUpClass(cls):
        run("cmake", "--install", "/usr/src/kheat/build", timeout=SLOW)
        run("systemctl", "daemon-reload", timeout=SLOW)
        if run("systemctl", "enable", "--now", "kheatd", status=None, timeout=SLOW).returncode:
            raise AssertionError(run("journalctl", "--unit=kheatd", "--lines=200").stdout)

    def test_service_names_and_annotates_a_busy_module(self):
        self.module("burn_a", cpu=1)
        wait_for(lambda: was_running(ask("top", "--for", "2s"), "burn_a_spin"), "its function", timeout=SLOW)
        self.assertGreater(row(ask("modules", "--for", "2s"), "burn_a")["charged"], 0)
        self.assertTrue(ask("annotate", "burn_a:burn_a_spin", "--since", "5m")["rows"])

    def test_user_stacks_are_whole(self):
        spinner = self.spawn("python3", "-S", "-c", "while True: pass", cpu=1)

        def is_whole():
            stacks = folded_stacks(kheat("export", "--pid", spinner.pid, "--for", "2s"))
            return any("_start" in stack and "PyEval_EvalCode" in stack for stack, _ in stacks)
        wait_for(is_whole, "a stack from _start to the interpreter", timeout=SLOW, interval=1)

    def test_verifier_takes_every_tracer(self):
        self.assertTrue(ask("latency", "--all", "--", "sleep", "0.5")["rows"])
        for event in "page-faults", "sched:sched_switch":
            self.assertTrue(ask("top", "--event", event, "--", "sleep", "0.5")["rows"], event)
        if HAS_LOCK_TRACEPOINTS:
            self.assertIn("rows", ask("locks", "--for", "1s"))
        if ARCH == "amd64":
            self.module("kvm_amd")
            self.assertEqual(ask("kvm", "--for", "1s")["rows"], [])

    def test_no_feature_is_off_for_a_program_that_failed(self):
        off = {each["name"]: each["reason"] for each in ask("status", status=None)["features"] if not each["on"]}
        print(f"off on Linux {Path('/proc/sys/kernel/osrelease').read_text().strip()}: {off}")
        self.assertLessEqual(set(off), {"cycles", "http", "trace_kvm", "trace_locks"}, off)
        self.assertEqual("trace_locks" not in off, HAS_LOCK_TRACEPOINTS, off)
