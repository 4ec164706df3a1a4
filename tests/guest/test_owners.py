"""Owners on Debian's kernels. bench_owners.py measures how often they are right."""

from support import Daemon, TestCase, names, run, was_running
from support.owners import assert_filters_are_named


class Owners(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon())

    def test_the_kernels_own_tables_place_most_functions(self):
        feature = self.kheatd.feature("kernel_owners")
        self.assertEqual((feature["on"], feature["reason"]), (True, ""))
        self.assertGreater(self.kheatd.counter("kernel_owners.builtins"), 20)
        self.assertShare(self.kheatd.counter("kernel_owners.open_functions"),
                         self.kheatd.counter("kernel_symbols.core_functions"), at_most=0.3)

    def test_filters_are_named_by_their_callers(self):
        assert_filters_are_named(self, self.kheatd)

    def test_classic_filter_of_tc_is_named_by_its_caller(self):
        load, divide, give = "32 0 0 0", "52 0 0 3", "6 0 0 0"
        code = [load, *[divide] * 500, give]
        run("tc", "qdisc", "add", "dev", "lo", "clsact")
        self.addCleanup(run, "tc", "qdisc", "del", "dev", "lo", "clsact")
        run("tc", "filter", "add", "dev", "lo", "egress", "bpf", "bytecode", ",".join([str(len(code)), *code]))
        self.workload("trouble", "datagrams")
        self.kheatd.wait_until(lambda: was_running(self.kheatd.json("top", "--for", "1s"), "[tc filter]"), "the filter")

    def test_module_has_the_subsystem_of_its_path_and_pays_for_its_copying(self):
        self.module("brd")
        writer = self.spawn("shred", "--iterations=100000", "--size=4M", "--random-source=/dev/zero", "/dev/ram0")

        def subsystems():
            return self.kheatd.json("top", "--for", "1s", "--pid", writer.pid, "--module", "brd", "--by", "subsystem")

        self.kheatd.wait_until(lambda: names(subsystems())[:1] == ["block"], "block to lead in brd")
