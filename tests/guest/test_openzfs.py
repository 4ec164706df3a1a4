"""OpenZFS, a large module from outside the kernel's tree, under a load of writes and reads."""

import bisect
import collections
import json
import lzma
import math
import re
import tempfile
import time
from datetime import datetime
from pathlib import Path

from support import KHEAT, Daemon, Module, Process, TestCase, row, run, wait_for
from support.listings import instructions, mnemonics, objdump
from support.perf import perf

ARCHITECTURES = ["amd64"]
KERNELS = ["6.12-zfs"]
MATRIX_ONLY = True

# The cache keeps no data, so that each read is decompressed and checked.
PROPERTIES = ["compression=lz4", "checksum=sha256", "recordsize=32k", "primarycache=metadata"]
LOAD = """
while :; do
  dd if={source} of=/tank/file bs=1M conv=fsync status=none && zpool sync tank
  dd if=/tank/file of=/dev/null bs=1M status=none
done
"""
SECONDS = 30
# The default rule, but for kernel threads. Under emulation, the benchmarks in its init would fire that.
RULE = """
[[alert]]
name = "hot"
above = "4x usual"
floor = "25%"
context = ["kthread"]
"""
INTERRUPT_ENTRY = re.compile("asm_sysvec_|asm_common_interrupt|handle_softirqs")


class Kallsyms:
    """Names kernel addresses without any of kheat's code."""

    def __init__(self):
        lines = run("grep", "-i", " t ", "/proc/kallsyms").stdout.splitlines()
        symbols = sorted((int(words[0], 16), words[2], words[3].strip("[]") if words[3:] else "vmlinux")
                         for words in map(str.split, lines))
        self.starts = [start for start, _, _ in symbols]
        self.places = [(function, module) for _, function, module in symbols]

    def frames(self, addresses):
        """Pairs of a function and its module, for those addresses that are the kernel's."""
        return [self.places[bisect.bisect(self.starts, address) - 1]
                for address in addresses if address >= self.starts[0]]


def charged_module(frames):
    """The module nearest to the leaf, short of any interrupt's entry."""
    for function, module in frames:
        if module != "vmlinux" or INTERRUPT_ENTRY.match(function):
            return module
    return "vmlinux"


class OpenZfs(TestCase):
    time_limit = 900

    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.kheatd = cls.enterClassContext(Daemon(config=RULE))
        cls.enterClassContext(Module("zfs"))
        run("truncate", "--size=256M", folder / "disk")
        run("zpool", "create", *(f"-O{each}" for each in PROPERTIES), "tank", folder / "disk")
        cls.addClassCleanup(wait_for, lambda: run("zpool", "destroy", "tank", status=None).returncode == 0)
        (folder / "source").write_bytes(Path("/usr/bin/bash").read_bytes() * 16)
        cls.enterClassContext(Process("sh", "-ec", LOAD.format(source=folder / "source")))
        wait_for(lambda: any(each["name"] == "zfs" and each["charged_cores"] > 0.25
                             for each in cls.kheatd.json("modules", "--for", "2s")["rows"]), "the load")

        data = folder / "perf.data"
        cls.modules = json.loads(perf(
            "record", "--no-bpf-event", "--no-buildid", "--synth=no", "-e", "cpu-clock", "-F", 107, "-a", "-g",
            "-k", "CLOCK_MONOTONIC", "-o", data, "--",
            KHEAT, "--socket", cls.kheatd.socket, "modules", "--json", "--for", f"{SECONDS}s", timeout=300))
        cls.range = ["--since", cls.modules["from"], "--until", cls.modules["to"]]
        cls.perfs_stacks = cls.stacks_in_range(perf("script", "-F", "time,ip", "-i", data, timeout=300))

    @classmethod
    def stacks_in_range(cls, script):
        """perf records for longer than kheat's answer covers."""
        booted = time.time() - time.monotonic()
        first, last = (datetime.fromisoformat(cls.modules[key]).timestamp() - booted for key in ("from", "to"))
        kallsyms = Kallsyms()
        samples = (sample.split() for sample in script.strip().split("\n\n"))
        return [kallsyms.frames(int(address, 16) for address in addresses)
                for moment, *addresses in samples if first <= float(moment.rstrip(":")) < last]

    def ask(self, *question):
        return self.kheatd.json(*question, *self.range)

    def test_it_is_charged_within_15_percent_of_perf(self):
        charged = collections.Counter(map(charged_module, self.perfs_stacks))
        shares = {name: (row(self.modules, name)["charged"] / self.modules["samples"],
                         charged[name] / len(self.perfs_stacks)) for name in ("zfs", "spl")}
        for name, (ours, perfs) in shares.items():
            print(f"{name} is charged {ours:.1%} of {self.modules['samples']} samples, "
                  f"and {perfs:.1%} of perf's {len(self.perfs_stacks)}", flush=True)
        ours, perfs = shares["zfs"]
        self.assertGreater(perfs, 0.2)
        self.assertAlmostEqual(ours, perfs, delta=0.15 * perfs)

    def test_its_functions_have_the_names_that_kallsyms_gives_perfs_addresses(self):
        top = self.ask("top", "--kernel", "--limit", 0)
        unknown = sum(each["self"] for each in top["rows"] if each["name"] == "[unknown]")
        self.assertShare(unknown, self.modules["kernel"], at_most=0.002)
        leaves = collections.Counter(frames[0] for frames in self.perfs_stacks if frames and frames[0][1] == "zfs")
        for (function, module), count in leaves.most_common(3):
            ours = row(top, function, module=module)["self"] / top["samples"]
            perfs = count / len(self.perfs_stacks)
            print(f"{function} has {ours:.1%}, and {perfs:.1%} in perf", flush=True)
            # The two draw different samples of one load.
            deviation = math.sqrt(perfs * (1 / top["samples"] + 1 / len(self.perfs_stacks)))
            self.assertAlmostEqual(ours, perfs, delta=5 * deviation)

    def test_its_details_say_which_build_it_is(self):
        details = self.ask("modules", "zfs")["details"]
        self.assertEqual(details["version"], Path("/sys/module/zfs/version").read_text().strip())
        self.assertIn("O", details["taint"])
        self.assertIn("modprobe", details["loaded_by"])

    def test_a_hot_function_is_annotated_as_objdump_lists_it(self):
        # Not the checksum's, which OpenZFS picks by a benchmark each time that it is loaded.
        hot = row(self.ask("top", "--module", "zfs"), "zfs_lz4_compress")
        answer = self.ask("annotate", f"zfs:{hot['name']}")
        self.assertEqual(sum(each["samples"] for each in answer["rows"]), hot["self"])
        module = self.tmp / "zfs.ko"
        module.write_bytes(lzma.decompress(Path(run("modinfo", "-n", "zfs").stdout.strip()).read_bytes()))
        ours, theirs = mnemonics(instructions(answer)), mnemonics(objdump(module, hot["name"]))
        sampled = [each["offset"] for each in answer["rows"] if each["samples"] > 0]
        self.assertGreater(len(sampled), 1)
        self.assertLessEqual(set(sampled), set(theirs))
        # The kernel patches a few instructions, for ftrace and its mitigations.
        self.assertShare(sum(ours.get(offset) == word for offset, word in theirs.items()), len(theirs), at_least=0.9)

    def test_the_load_raises_an_alert(self):
        alert = wait_for(lambda: self.kheatd.json("alerts", "--module", "zfs")["rows"], "the alert")[0]
        evidence = self.kheatd.json("alerts", "show", alert["id"])["evidence"]
        self.assertTrue(any(frame.endswith("[zfs]") for frame in evidence["stacks"][0]["frames"]))
        self.assertIn("zio_execute", [each["name"] for each in evidence["entry_points"]])
