"""A kprobe program hides from BPF samplers. kheat names it all the same, as plain perf does."""

import json
import math
import re

from support import KHEAT, TestCase, misnamed, row, run, wait_for
from support.paths import WORKLOADS
from support.perf import perf

# On arm64 a kprobe runs with interrupts off, where no sampler sees it.
ARCHITECTURES = ["amd64"]

HOT_CPU = 1


class CostlyKprobe(TestCase):
    def setUp(self):
        self.kheatd = self.daemon(config='[[alert]]\nname = "hot"\nabove = "25%"\nfor = "2s"\n')
        self.workload("bpf_attach", WORKLOADS / "tracers.bpf.o", "costly_kprobe")
        self.probed = self.workload("syscalls", cpu=HOT_CPU)
        wait_for(lambda: self.kheatd.counter("sampler.ring_cpus") > 0, "the ring to be used")

    def ask_under_perf(self, *question):
        """kheat's answer, and perf's view of the same seconds.

        That is how many samples the probed process has, and the share under the kprobe's program.
        """
        data = self.tmp / "perf.data"
        answer = perf("record", "--no-bpf-event", "--no-buildid", "--synth=no", "-e", "cpu-clock",
                      "-F", 199, "-C", HOT_CPU, "-g", "-o", data, "--",
                      "taskset", "-c", 0, KHEAT, "--socket", self.kheatd.socket, "--json", *question)
        stacks = perf("script", "-F", "ip", "--pid", self.probed.pid, "-i", data).strip().split("\n\n")
        # Outside the core kernel's text lie ftrace's trampoline and, called from it, the program.
        in_program = [stack for stack in stacks if len(re.findall(r"\bffffffff[c-f]\w{7}\b", stack)) > 1]
        return json.loads(answer), len(stacks), len(in_program) / len(stacks)

    def test_it_is_charged_as_perf_finds_counts_once_and_alerts(self):
        modules, in_perf, expected = self.ask_under_perf("modules", "--for", "5s")
        span = ["--since", modules["from"], "--until", modules["to"]]
        top = self.kheatd.json("top", "--by", "cpu", *span)
        self.assertAccounted(top)
        self.assertLess(top["samples"], 1.03 * 2 * 99 * top["covered_seconds"])

        probed = self.kheatd.json("top", "--by", "module", "--pid", self.probed.pid, *span)
        found = row(probed, "costly_kprobe", kind="bpf")["charged"] / probed["matched"]
        self.assertGreater(expected, 0.5)
        # The two draw different samples of one load, and a busy host leaves each of them fewer.
        both = (found + expected) / 2
        deviation = math.sqrt(both * (1 - both) * (1 / in_perf + 1 / probed["matched"]))
        self.assertAlmostEqual(found, expected, delta=5 * deviation)

        wait_for(lambda: any(alert["module"] == "costly_kprobe"
                             for alert in self.kheatd.json("alerts")["rows"]), "the alert")

        # The ring's samples carry no thread name, and this thread changes its own several times a window.
        since = self.kheatd.catch_up()
        run("taskset", "-c", HOT_CPU, WORKLOADS / "bpf_turns", 5, 0.15)
        stacks = self.kheatd.stacks("--since", since, "--until", self.kheatd.catch_up())
        self.assertTrue(any(stack[0] + "_[k]" == stack[-1] for stack, _ in stacks))
        self.assertEqual(misnamed(stacks, r"turn_\d"), [])
