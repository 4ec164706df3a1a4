"""Modules, BPF programs, processes, runtimes, events and CPUs come and go while queries run, and while
profiles are pushed to a receiver that has outages.

One minute by default. `./dev test soak MINUTES` runs it for longer. Java and Node.js take part where
the guest has them, which one of another architecture does not.
"""

import collections
import contextlib
import itertools
import json
import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from support import (ARCH, GUEST_OUT, KHEAT, WORKLOADS, Daemon, Machine, Module, TestCase, Workload, misnamed,
                     offline_cpu, row, run, usage, wait_for)
from support.churn import ForgetfulReceiver, RuntimeRotation, installed_runtimes
from support.events import dropping
from support.machine import not_on
from support.otlp import assert_totals_equal_top, otlp_push

KERNELS = ["6.12"]
MATRIX_ONLY = True

MINUTES = float(os.environ.get("KHEAT_TEST_SOAK_MINUTES", 1))
# A number, or "auto".
FREQUENCY = os.environ.get("KHEAT_TEST_SOAK_FREQUENCY", "99")

# Symbols and unwind tables are kept for ten minutes after their last use, so they grow until then.
MINUTES_TO_LEVEL_OFF = 12
# How long the run may go on past its end, until everything has been seen once.
GRACE_MINUTES = 20
# The cap is reached during a long run. Its share for 1 s windows must outlast the longest round, since
# pushes are compared with those windows.
HISTORY_MB = 14
MEMORY_BOUND_MB = 120
DROPS = 20

BUILD_ID_NOTE = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0"
# The names that threads take from the code that they run.
OWNERS = ["burn_[ab]", r"turn_\d+", r"(?:py|jv|js)_\d+"]

Footprint = collections.namedtuple("Footprint", "minute memory_mb descriptors history_mb cache_mb")


def busy_seconds():
    """The CPU time that the kernel itself has counted."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


class PatientDaemon(Daemon):
    """The verifier takes minutes over an event's program in a guest that gets little of its host."""

    def kheat(self, *arguments, **options):
        return super().kheat(*arguments, timeout=600, **options)


@not_on("6.12", "arm64")
class Soak(TestCase):
    MACHINE = Machine(in_turns=True)
    BPF_LOADS_PER_SECOND = 10
    time_limit = int(MINUTES + GRACE_MINUTES + 10) * 60

    def setUp(self):
        runtimes = installed_runtimes(self.tmp)
        self.runtimes = self.enterContext(RuntimeRotation(runtimes.values()))
        self.receiver = self.enterContext(ForgetfulReceiver())
        self.module("dropper")
        self.kheatd = self.enterContext(PatientDaemon(config=f"""
            [sampling]
            frequency = {FREQUENCY if FREQUENCY.isdigit() else json.dumps(FREQUENCY)}
            [history]
            max_size = "{HISTORY_MB}MB"
            {otlp_push(self.receiver.url, 'timeout = "1 min"').replace('"1s"', '"10s"')}"""))
        self.spinner = (WORKLOADS / "spin").read_bytes()
        self.serials = itertools.count()
        self.expected = ["burn_a_spin_[k]", "burn_b_spin_[k]", "turn_0_[k]", "spin_leaf", *runtimes,
                         "skb:kfree_skb", "page-faults", "dropper:dropper_dropped", "pushes after an outage"]
        self.seen = collections.Counter()
        self.seconds = collections.Counter()
        self.frequencies = collections.Counter()
        self.pushed_until = None
        self.outage_end = None

    def run_new_binary(self):
        """One that has never been seen: its name, its inode and its build-id are all new."""
        serial = next(self.serials)
        start = self.spinner.index(BUILD_ID_NOTE) + len(BUILD_ID_NOTE)
        path = self.tmp / f"brief_{serial}"
        path.write_bytes(self.spinner[:start] + serial.to_bytes(20) + self.spinner[start + 20:])
        path.chmod(0o755)
        run(path, 0.1)
        path.unlink()

    def churn(self):
        self.runtimes.advance()
        with Workload("bpf_turns", 8, 0.1) as programs:
            for name in ("burn_a", "burn_b"):
                with Module(name, init_ms=50):
                    for _ in range(4):
                        self.run_new_binary()
                self.runtimes.advance()
            with offline_cpu(1):
                self.run_new_binary()
            self.assertEqual(programs.wait(), 0)
        self.runtimes.advance()

    def start_background(self):
        self.background = [
            self.workload("bpf_churn", 100, self.BPF_LOADS_PER_SECOND),
            self.spawn(KHEAT, "modules", "--socket", self.kheatd.socket, "--follow", "--json", stdout=subprocess.DEVNULL)]

    def stop_background(self):
        for process in self.background:
            self.assertTrue(process.running(), process.log())
            process.close()

    def calm_for_a_minute(self):
        """Only runtimes run. No code is loaded and nobody watches, so "auto" can lower the rate."""
        self.stop_background()
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            self.runtimes.advance()
            time.sleep(1)
        self.frequencies[self.kheatd.json("top")["frequency"]] += 1
        self.start_background()

    def count_drops(self, event):
        modules = self.kheatd.json("modules", "-e", event, "--", *dropping(DROPS))
        # Past its budget an event is thinned, and its rows are estimates.
        if not modules.get("sampled"):
            self.assertEqual(row(modules, "dropper")["charged_count"], DROPS, modules)
            self.seen[event] += DROPS

    def count_faults(self, event):
        top = self.kheatd.json("top", "-e", event, "--by", "comm", "--", WORKLOADS / "occurs", "faults", 500)
        self.assertGreaterEqual(top["count"], 500, top)
        self.seen[event] += top["count"]

    @contextlib.contextmanager
    def outage(self):
        self.receiver.status = 503
        yield
        wait_for(lambda: self.kheatd.json("status")["pushes"][0].get("failure"), "the push to fail", interval=2)
        self.receiver.status = 200
        self.outage_end = time.time()

    def check_since(self, since):
        """Checks every sample from then to now, and returns now."""
        until = self.kheatd.catch_up()
        top = self.kheatd.json("top", "--since", since, "--until", until)
        self.assertAccounted(top)
        self.seconds["sampled"] += top["busy_cores"] * top["covered_seconds"]
        self.seconds["covered"] += top["covered_seconds"]
        self.frequencies[top["frequency"]] += 1
        stacks = self.kheatd.stacks("--since", since, "--until", until)
        self.assertEqual([each for pattern in OWNERS for each in misnamed(stacks, pattern)], [])
        for stack, samples in stacks:
            self.seen[stack[-1]] += samples
            if re.fullmatch(OWNERS[-1], stack[0]):
                runtime = stack[0][:2]
                self.seen[runtime if stack[0] in ";".join(stack[1:]) else f"{runtime} elsewhere"] += samples
        return until

    def check_pushed(self):
        """Compares what has arrived with history, from where the last comparison ended."""
        if samples := self.receiver.take():
            self.pushed_until = assert_totals_equal_top(self, self.kheatd, samples, self.pushed_until)
            self.seconds["pushed"] += sum(each.nanoseconds for each in samples) / 1e9
            if self.outage_end and samples[-1].end / 1e9 > self.outage_end:
                self.seen["pushes after an outage"] += 1
                self.outage_end = None

    def footprint(self, minute):
        def megabytes(pattern):
            return sum(file.stat().st_size for file in self.kheatd.state_dir.glob(pattern)) / 1e6

        return Footprint(minute, usage.memory_mb(self.kheatd.pid), usage.descriptors(self.kheatd.pid),
                         megabytes("history*"), megabytes("*/*"))

    def stop_for_a_minute(self):
        # A client gives up on a daemon that is silent for that long.
        self.stop_background()
        self.kheatd.send_signal(signal.SIGSTOP)
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            self.churn()
        self.kheatd.send_signal(signal.SIGCONT)
        self.start_background()

    def assert_levels_off(self, footprints):
        """Growth is judged by medians, since a peak depends on what happened to be running."""
        settled = [each for each in footprints if each.minute >= MINUTES_TO_LEVEL_OFF] or footprints
        half = len(settled) // 2
        earlier, later = (Footprint(*map(statistics.median, zip(*part)))
                          for part in (settled[:half + 1], settled[half:]))
        peak = Footprint(*map(max, zip(*settled[half:])))
        print(f"medians: {earlier}\n         {later}\npeaks:   {peak}")
        self.assertLess(peak.memory_mb, MEMORY_BOUND_MB)
        self.assertTrue(0 < peak.history_mb <= HISTORY_MB, peak)
        if later.minute > MINUTES_TO_LEVEL_OFF:
            self.assertLessEqual(later.descriptors, earlier.descriptors + 16)
            self.assertLess(later.memory_mb, earlier.memory_mb * 1.1)
            # A large library that is seldom run may be sampled first at any time. That is one step, and no growth.
            step = max(b.cache_mb - a.cache_mb for a, b in itertools.pairwise(settled))
            self.assertLess(later.cache_mb - step, earlier.cache_mb * 1.1)

    def assert_push_lost_nothing(self, push):
        self.assertEqual([push[key] for key in ("expired_seconds", "refused_seconds")], [0, 0], push)
        # Only an attempt that seemed to fail may arrive twice.
        self.assertGreater(push["failed_attempts"], self.receiver.repeats(), push)

    def test_churn_misnames_nothing_loses_nothing_and_leaks_nothing(self):
        self.start_background()
        events = itertools.cycle([(self.count_drops, "skb:kfree_skb"), (self.count_faults, "page-faults"),
                                  (self.count_drops, "dropper:dropper_dropped")])
        since = self.kheatd.catch_up()
        start, busy_at_start = time.monotonic(), busy_seconds()
        footprints = []
        must_stop, calm_at = MINUTES >= 5, 0.5

        def unseen():
            return [each for each in self.expected if not self.seen[each]]

        while (minute := (time.monotonic() - start) / 60) < MINUTES or unseen():
            self.assertLess(minute, MINUTES + GRACE_MINUTES, f"never seen: {unseen()}")
            if FREQUENCY == "auto" and minute >= calm_at:
                calm_at = minute + 5
                self.calm_for_a_minute()
            is_down = len(footprints) % 4 == 1 and not self.outage_end
            with self.outage() if is_down else contextlib.nullcontext():
                self.churn()
                count, event = next(events)
                count(event)
                if must_stop and minute >= 2:
                    must_stop = False
                    self.stop_for_a_minute()
                since = self.check_since(since)
            self.seconds["counted by the kernel"] = busy_seconds() - busy_at_start
            self.runtimes.advance()
            self.check_pushed()
            footprints.append(self.footprint(round(minute, 1)))
            print(footprints[-1], *(["still to see:", *unseen()] if unseen() else []), flush=True)

        status = self.kheatd.json("status")
        summary = {"rounds": len(footprints), "cpu_seconds": self.seconds, "frequencies": self.frequencies,
                   "seen": {name: count for name, count in self.seen.items()
                            if name.removesuffix(" elsewhere") in self.expected}}
        print(summary)
        (GUEST_OUT / f"soak-{ARCH}.json").write_text(json.dumps(
            {**summary, "footprints": [each._asdict() for each in footprints], "status": status}, indent=1))

        self.stop_background()
        self.assert_push_lost_nothing(*status["pushes"])
        # Samples that are weighed at the wrong rate are off by a factor of five. The kernel counts in ticks,
        # which a busy host keeps from its guest, so only the clock can give the upper bound.
        self.assertGreater(self.seconds["sampled"], 0.5 * self.seconds["counted by the kernel"])
        self.assertLess(self.seconds["sampled"], 1.05 * self.seconds["covered"] * self.MACHINE.cpus)
        self.assert_levels_off(footprints)


@not_on("6.12", "amd64")
class SoakOnArm64(Soak):
    """arm64 switches a tracepoint without a breakpoint, so its CPUs need not take turns, which is very slow there."""

    MACHINE = Machine()
    BPF_LOADS_PER_SECOND = 2
