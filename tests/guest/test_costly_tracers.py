"""A kprobe program hides from BPF samplers. kheat names it all the same, as plain perf does."""

import re

from support import TestCase, misnamed, row, run, wait_for
from support.paths import WORKLOADS

HOT_CPU = 1


def perf(*arguments):
    """Without the symbols and the module files, whose reading takes minutes under emulation."""
    hide = "mount --bind /dev/null /proc/kallsyms && mount -t tmpfs none /lib/modules"
    return run("unshare", "--mount", "sh", "-c", f'{hide} && exec perf "$@"', "-", *arguments).stdout


class CostlyKprobe(TestCase):
    def setUp(self):
        self.kheatd = self.daemon(config='[[alert]]\nname = "hot"\nabove = "25%"\nfor = "2s"\n')
        self.workload("bpf_attach", WORKLOADS / "tracers.bpf.o", "costly_kprobe")
        self.probed = self.workload("syscalls", cpu=HOT_CPU)
        wait_for(lambda: self.kheatd.counter("sampler.ring_cpus") > 0, "the ring to be used")

    def share_in_perf(self):
        """The share of the probed process's samples that are under the kprobe's program."""
        data = self.tmp / "perf.data"
        perf("record", "--no-bpf-event", "--no-buildid", "--synth=no", "-e", "cpu-clock",
             "-F", 199, "-C", HOT_CPU, "-g", "-o", data, "sleep", 3)
        stacks = perf("script", "-F", "ip", "--pid", self.probed.pid, "-i", data).strip().split("\n\n")
        # Outside the core kernel's text lie ftrace's trampoline and, called from it, the program.
        in_program = [stack for stack in stacks if len(re.findall(r"\bffffffff[c-f]\w{7}\b", stack)) > 1]
        return len(in_program) / len(stacks)

    def test_it_is_charged_as_perf_finds_counts_once_and_alerts(self):
        # With 500 samples on each side, 15% is about five standard deviations of the difference.
        modules = self.kheatd.json("modules", "--for", "5s")
        span = ["--since", modules["from"], "--until", modules["to"]]
        top = self.kheatd.json("top", "--by", "cpu", *span)
        self.assertAccounted(top)
        self.assertLess(top["samples"], 1.03 * 2 * 99 * top["covered_seconds"])

        # The two are not taken at the same time, so whatever else runs on that CPU is left out.
        probed = self.kheatd.json("top", "--by", "module", "--pid", self.probed.pid, *span)
        found = row(probed, "costly_kprobe", kind="bpf")["charged"] / probed["matched"]
        expected = self.share_in_perf()
        self.assertGreater(expected, 0.5)
        self.assertAlmostEqual(found, expected, delta=0.15 * expected)

        wait_for(lambda: any(alert["module"] == "costly_kprobe"
                             for alert in self.kheatd.json("alerts")["rows"]), "the alert")

        # The ring's samples carry no thread name, and this thread changes its own several times a window.
        since = self.kheatd.catch_up()
        run("taskset", "-c", HOT_CPU, WORKLOADS / "bpf_turns", 5, 0.15)
        stacks = self.kheatd.stacks("--since", since, "--until", self.kheatd.catch_up())
        self.assertTrue(any(stack[0] + "_[k]" == stack[-1] for stack, _ in stacks))
        self.assertEqual(misnamed(stacks, r"turn_\d"), [])
