"""Files that other releases of perf have made on this kernel, each against its own perf report."""

import sys

from support import ROOT, WORKLOADS, row, run
from support.conda import conda_prefix
from support.perf_data import PerfDataTest
from support.user_code import TO_MAIN, build_stacks, matching, user_stacks

sys.path.append(str(ROOT / "tools"))

from unpack.installed import installed_root  # noqa: E402

# perf looks for a command in its own folder first.
MIXED = ["--", "/usr/bin/timeout", "0.5", WORKLOADS / "mixed", "2"]


def perf_of_debian(suite):
    """It runs outside its root, with its own loader and libraries, so that it sees this machine's files."""
    root = installed_root(suite, ["linux-perf"])
    program = max(root.glob("usr/bin/perf*"), key=lambda each: each.stat().st_size)
    libraries = [folder for each in ("lib", "usr/lib") for folder in root.glob(f"{each}/*-linux-gnu")]
    loader = next(each for folder in libraries for each in folder.glob("ld-linux*"))
    return [str(loader.resolve()), "--library-path", ":".join(map(str, libraries)), str(program)]


class Release:
    more_kinds = {}

    def test_each_kind_of_file_has_the_counts_of_its_perf_report(self):
        kinds = {"plain": [], "callers": ["-g"], "callers.pipe": ["-g"], "clock": ["-k", "monotonic"],
                 "fields": ["-g", "-d", "--sample-cpu", "--all-cgroups", "-W", "-I"], **self.more_kinds}
        for name, options in kinds.items():
            with self.subTest(name):
                path = self.record(*options, *MIXED, name=name)
                top = self.top(path)
                self.assertCountsArePerfs(top, self.perf_counts(path)[0])
                self.assertGreater(row(top, "compare_keys")["self"], 0)

    def test_two_events_are_told_apart(self):
        for name in "two", "two.pipe":
            with self.subTest(name):
                path = self.record(*MIXED, name=name, event="page-faults,cpu-clock")
                faults, clock = self.perf_counts(path)
                self.assertCountsArePerfs(self.top(path), clock)
                self.assertCountsArePerfs(self.top(path, "-e", "page-faults"), faults)

    def test_copies_of_stacks_are_walked(self):
        path = self.record("--call-graph", "dwarf", "--", "/usr/bin/timeout", "0.3", build_stacks(self.tmp), "chain")
        counts = user_stacks(self.stacks(path))
        self.assertGreater(matching(counts, ";leaf$"), 0)
        self.assertEqual(matching(counts, f"^{TO_MAIN};chain;second;third;.*;compare;leaf$"), matching(counts, ";leaf$"))


class Debian11(Release, PerfDataTest):
    @classmethod
    def setUpClass(cls):
        cls.perf = perf_of_debian("bullseye")


class CondaForge(Release, PerfDataTest):
    more_kinds = {"packed": ["-g", "-z"], "threads": ["-g", "--threads"]}

    @classmethod
    def setUpClass(cls):
        cls.perf = [str(conda_prefix("linux-perf=6.3") / "bin/perf")]


class Debian13(Release, PerfDataTest):
    more_kinds = {"packed": ["-g", "-z"], "packed.pipe": ["-g", "-z"], "threads": ["-g", "--threads", "-z"]}

    @classmethod
    def setUpClass(cls):
        cls.perf = perf_of_debian("trixie")


class Sid(Release, PerfDataTest):
    more_kinds = {**Debian13.more_kinds, "ids_at_the_end": ["--no-buildid-mmap"]}

    @classmethod
    def setUpClass(cls):
        cls.perf = perf_of_debian("sid")

    def perf_counts(self, path):
        """perf report 7.2 crashes on the header of a pipe if an event's id falls in one slot of its hash table."""
        if path.suffix == ".pipe":
            with path.open("rb") as piped:
                path = path.with_suffix(".injected")
                run(*self.perf, "inject", "-i", "-", "-o", path, stdin=piped, env=self.environment)
        return super().perf_counts(path)

    def test_deferred_user_frames_join_their_kernel_frames(self):
        """perf takes the frames at once where the kernel cannot defer them."""
        stacks = self.stacks(self.record("--call-graph", "fp,defer", *MIXED))
        reads = [(";".join(stack), samples) for stack, samples in stacks if "vfs_read_[k]" in stack]
        self.assertShare(sum(samples for stack, samples in reads if ";serve;" in stack),
                         sum(samples for _, samples in reads), at_least=0.5)
