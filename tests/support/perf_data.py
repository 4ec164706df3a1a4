"""Recording with the real perf, and holding kheat's answers to perf report's."""

import collections
import json
import os
import re
import subprocess

from .answers import folded_stacks
from .case import TestCase
from .daemon import kheat
from .process import run

KERNEL = "vmlinux"


def is_offset(name):
    return re.search(r"(^|\+)0x[0-9a-f]+$|^0+$|^\[unknown\]$", name) is not None


def bounds_of(answer):
    return {each["name"]: each.get("samples", 0) for each in answer["bounds"]}


class PerfDataTest(TestCase):
    """perf's cache is in the test's own folder, and it records only the test's commands."""

    # The first words of perf's command line.
    perf = ["perf"]

    @property
    def environment(self):
        return {**os.environ, "HOME": str(self.tmp), "DEBUGINFOD_URLS": ""}

    def record(self, *arguments, name="perf.data", event="cpu-clock"):
        """`arguments` are options, "--", and a command. A name that ends in .pipe is written to a pipe."""
        path = self.tmp / name
        words = [*self.perf, "record", "-q", "--no-bpf-event", "-e", event, "-o"]
        if name.endswith(".pipe"):
            path.write_bytes(run(*words, "-", *arguments, env=self.environment, status=None, text=False).stdout)
        else:
            # perf ends with the status of its command.
            run(*words, path, *arguments, env=self.environment, status=None)
        return path

    def answer(self, path, *arguments, **options):
        options.setdefault("env", self.environment)
        return json.loads(kheat(*arguments, "--file", path, "--json", **options).stdout)

    def top(self, path, *arguments, **options):
        return self.answer(path, "top", "--limit", "0", *arguments, **options)

    def stacks(self, path, *arguments):
        return folded_stacks(kheat("export", "--format", "folded", "--file", path, *arguments,
                                   env=self.environment).stdout)

    def perf_counts(self, path):
        """For each event in turn, its samples by module and function."""
        with path.open("rb") if path.suffix == ".pipe" else open(os.devnull, "rb") as piped:
            text = subprocess.run(
                [*self.perf, "report", "--stdio", "--no-children", "-g", "none", "--no-inline", "--no-group", "-f",
                 "--fields", "sample,dso,sym", "-t", "\t", "-i", "-" if path.suffix == ".pipe" else str(path)],
                stdin=piped, capture_output=True, text=True, env=self.environment, check=True, timeout=120).stdout
        events = []
        for line in text.splitlines():
            if line.startswith("# Samples:"):
                events.append(collections.Counter())
            elif line.strip() and not line.startswith("#"):
                samples, module, function = (field.strip() for field in line.split("\t")[:3])
                events[-1][KERNEL if module.startswith("[kernel.") else module, function[4:]] += int(samples)
        return events

    def assertCountsArePerfs(self, top, theirs):
        """Each function has perf's count, though the two may call it by different ones of its names."""
        ours = collections.Counter()
        for each in top["rows"]:
            ours[each["module"], each["name"]] += each["self"]
        ours = +ours
        self.assertGreater(ours.total(), 20)
        self.assertEqual(ours.total(), theirs.total())
        for module in {module for module, _ in ours + theirs}:
            mine, other = ({name: count for (of, name), count in counts.items() if of == module}
                           for counts in (ours, theirs))
            self.assertEqual(sum(mine.values()), sum(other.values()), module)
            # perf stretches a symbol over the nameless code after it, and names few of the PLT's stubs.
            if any(is_offset(name) or name.endswith("@plt") for name in [*mine, *other]):
                continue
            shared = mine.keys() & other.keys()
            self.assertEqual({name: mine[name] for name in shared}, {name: other[name] for name in shared})
            self.assertEqual(sorted(mine.values()), sorted(other.values()), (mine, other))
