"""Cycles read as the time that they took, and a counter that fails is never an idle machine."""

import gzip
import io
import json
import re
import signal
import sys
from pathlib import Path

from support import TestCase, row, run, wait_for
from support.machine import not_on
from support.perf import PERF

ARCHITECTURES = ["arm64"]

# Milliseconds of work and of rest, and seconds of both.
LOADS = {"steady": (1000, 0, 3), "bursts of 10 ms": (10, 30, 4), "bursts of 100 ms": (100, 200, 4),
         "nearly idle": (10, 400, 36)}


def varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(stream)


def embedded(message, number):
    """The fields of this number in a protobuf message that has only varints and embedded fields."""
    stream = io.BytesIO(message)
    while stream.tell() < len(message):
        tag, value = varint(stream), varint(stream)
        content = stream.read(value) if tag & 7 == 2 else None
        if tag >> 3 == number:
            yield content


def seconds_in_pprof(profile):
    """A sample's values are its count, its cycles and its nanoseconds."""
    values = (io.BytesIO(packed) for sample in embedded(gzip.decompress(profile), 2)
              for packed in embedded(sample, 2))
    return sum([varint(each) for _ in range(3)][-1] for each in values) / 1e9


class Accuracy(TestCase):
    def run_load(self, daemon, work_ms, rest_ms, seconds):
        """Returns the pid, the options that select its samples, and the scheduler's seconds."""
        since = daemon.catch_up()
        load = self.workload("bursts", work_ms, rest_ms, cpu=1)
        daemon.kheat("top", "--for", seconds)
        load.send_signal(signal.SIGSTOP)
        selection = ["--since", since, "--until", daemon.catch_up(), "--pid", load.pid]
        scheduled = int(Path(f"/proc/{load.pid}/schedstat").read_text().split()[0]) / 1e9
        return load.pid, selection, scheduled

    def test_every_load_reads_as_perf_and_the_scheduler_have_it_in_tables_and_exports(self):
        data = self.tmp / "perf.data"
        perf = self.spawn(*PERF, "record", "-e", "cycles", "-c", 10_000_000, "-C", 1, "-o", data,
                          "--no-buildid", "--no-bpf-event", "--synth=no",
                          "--", "sh", "-c", "echo recording; exec sleep 999")
        perf.wait_for_log("recording")
        daemon = self.daemon(cpu=0)
        runs = {name: self.run_load(daemon, *load) for name, load in LOADS.items()}
        perf.stop(signal.SIGINT)
        perfs_pids = run(*PERF, "script", "-i", data, "-F", "pid").stdout.split()

        for name, (pid, selection, truth) in runs.items():
            top = daemon.json("top", "--by", "process", *selection)
            self.assertEqual(top["event"], "cycles")
            page = daemon.kheat("export", "--format", "html", *selection).stdout
            readings = {
                "perf": perfs_pids.count(str(pid)) / 100,
                "top": sum(each["self_cores"] for each in top["rows"]) * top["covered_seconds"],
                "folded": sum(count for _, count in daemon.stacks(*selection)) / 99,
                "pprof": seconds_in_pprof(
                    daemon.kheat("export", "--format", "pprof", *selection, text=False).stdout),
                "html": sum(json.loads(re.search(r'"cellAmounts":(\[.*?])', page)[1])) / 1e6}
            # While the host holds an emulated CPU up, its time passes and its counter is silent.
            unseen = top["unseen"] / 99
            print(f"{name}: {truth:.2f} s scheduled, {unseen:.2f} s unseen;",
                  *(f"{tool} {seconds / truth:.3f}" for tool, seconds in readings.items()),
                  file=sys.stderr)
            for tool, seconds in readings.items():
                # perf's count of samples makes up for none that the emulator has delayed.
                least = 0.5 * truth if tool == "perf" else 0.9 * truth - unseen
                with self.subTest(load=name, tool=tool):
                    self.assertTrue(least < seconds < 1.1 * truth)

    @not_on("6.12-nmi", "arm64")
    def test_without_an_nmi_it_says_what_that_misses(self):
        self.module("burn_a", cpu=1)
        daemon = self.daemon(cpu=0)
        self.assertIn("No NMI: code that runs with interrupts off is not seen",
                      daemon.kheat("modules", "--for", "1s").stdout)
        self.assertFalse(daemon.feature("nmi")["on"])


class FailingCounter(TestCase):
    def setUp(self):
        self.module("burn_a", cpu=1)
        self.kheatd = self.daemon(config='[[alert]]\nname = "hot"\nabove = "40%"\nfor = "2s"', cpu=0)
        self.wait_for_event("cycles")

    def wait_for_event(self, event):
        def is_seen():
            modules = self.kheatd.json("modules", "--for", "1s")
            return modules["event"] == event and any(
                each["name"] == "burn_a" and each["charged_cores"] > 0.5 for each in modules["rows"])

        wait_for(is_seen, f"{event} to show the module", timeout=90)

    def assert_falls_back_and_says_so(self, since, why):
        self.wait_for_event("cpu-clock")
        self.assertIn(why, self.kheatd.feature("cycles")["reason"])
        self.assertIn(why, self.kheatd.log())
        notices = [each for each in self.kheatd.json("events", "--since", since)["rows"]
                   if why in each["name"]]
        blind = ["--since", since, "--until", notices[0]["time"]]
        self.assertGreater(self.kheatd.json("top", *blind)["unseen"], 150)
        text = " ".join(self.kheatd.kheat("top", *blind).stdout.split())
        self.assertIn("the cycles counter was not running", text)
        self.assertNotIn("% busy", text)
        self.assertIn("not running", self.kheatd.kheat("modules", "--unused", *blind, status=1).stderr)
        alerts = self.kheatd.json("alerts", "--since", since)
        self.assertIn("cycles counter is not running", row(alerts, rule="hot", module="")["reason"])

    def test_starved_counter_gives_way_to_the_clock_until_it_is_free(self):
        since = self.kheatd.catch_up()
        hog = self.workload("counter_hog", 1)
        self.assert_falls_back_and_says_so(since, "no counter free on CPU 1")
        hog.stop()
        self.wait_for_event("cycles")

    def test_counter_that_raises_no_interrupt_gives_way_to_the_clock(self):
        since = self.kheatd.catch_up()
        irq = re.search(r"(\d+):.*arm-pmu", Path("/proc/interrupts").read_text())[1]
        self.module("mute_irq", irq=irq)
        self.assert_falls_back_and_says_so(since, "gave no samples")
