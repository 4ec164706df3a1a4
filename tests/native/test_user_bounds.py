"""The defaults hold a build machine's programs, and a bound that hurts an answer is named in it."""

import re
import sys

from support import run, wait_for
from support.user_code import ENDLESS_LOOP, TO_MAIN, UserCodeTest, build, build_stacks, distinct_builds, matching, user_stacks

WHOLE = f"^{TO_MAIN};caller;hot"

OVERFULL_PERF_MAP = r"""
import ctypes, mmap, os
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(%r)
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
with open(f"/tmp/perf-{os.getpid()}.map", "w") as names:
    for number in range(1, 50_000):
        print(f"{number:x} 1 {'cold' * 70}", file=names)
ctypes.CFUNCTYPE(None)(address)()
""" % ENDLESS_LOOP


class Bounds(UserCodeTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        source = cls.folder / "large.s"
        # Each byte of code changes the rule, so the table takes 6 MB, as a compiler's does.
        source.write_text('.section .note.GNU-stack, "", @progbits\n.text\n.cfi_startproc\n.rept 1500\n'
                          ".cfi_escape " + ",".join(["0x41,0x0e,16,0x41,0x0e,8"] * 500) + "\n.endr\n"
                          ".fill 1500000, 1, 0x90\n.cfi_endproc\n")
        cls.large = distinct_builds(build(cls.folder / "large", "named.c", source), 4)

    def wait_for_bound(self, daemon, name):
        """Returns the range of an answer that has met it."""
        def met():
            top = daemon.json("top", "--for", "300ms")
            return any(bound["name"] == name and bound["notice"] for bound in top["bounds"]) and top

        top = wait_for(met, f"the bound {name}", interval=0)
        return "--since", top["from"], "--until", top["to"]

    def test_large_programs_in_turn_all_keep_their_tables_and_none_is_held_before(self):
        gates = [self.tmp / f"gate{number}" for number in range(len(self.large))]
        _, daemon = self.script_under_daemon("".join(
            f"until [ -e {gate} ]; do sleep 0.05; done; kill $! 2>&-; {program} & "
            for gate, program in zip(gates, self.large)) + "wait")
        self.assertLess(daemon.counter("user_stacks.table_bytes"), 6_000_000)
        for gate, program in zip(gates, self.large):
            gate.touch()
            self.assertMostly(self.profile("--comm", program.name, daemon=daemon), WHOLE)
        status = daemon.json("status")
        self.assertGreater(status["counters"]["user_stacks.table_bytes"], 24_000_000)
        self.assertEqual(status["counters"]["user_stacks.tables_evicted"], 0)
        self.assertEqual([bound for bound in status["bounds"] if re.search("table_(size|count)", bound["name"])], [])

    def test_room_for_files_grows_with_them_and_none_loses_its_table(self):
        programs = distinct_builds(build(self.tmp / "small", "named.c"), 300)
        _, daemon = self.script_under_daemon("while :; do for each in once*; do ./$each 2; done; done")
        wait_for(lambda: daemon.counter("user_stacks.bound_files_room") == 512, "room for more files")
        wait_for(lambda: daemon.counter("user_stacks.tables") > len(programs), "a table for each")

        def nearly_all_are_whole():
            stacks = user_stacks(daemon.stacks("--for", "1s", "--comm", "once*"))
            return matching(stacks, WHOLE) > 0.95 * matching(stacks, "hot") > 0

        wait_for(nearly_all_are_whole, "whole stacks", interval=0)
        self.assertEqual(daemon.counter("user_stacks.tables_refused"), 0)

    def test_programs_that_run_only_once_are_said_to_be_truncated(self):
        distinct_builds(build(self.tmp / "small", "named.c"), 300)
        _, daemon = self.script_under_daemon("for each in once*; do ./$each 2; done; touch ran; sleep infinity")
        wait_for((self.tmp / "ran").exists, "each to have run")
        daemon.catch_up()
        self.assertBound(daemon, "unwind_table_absent", "in files that were new to kheatd", "--since", "5m")
        self.assertTrue(daemon.json("status")["healthy"])

    def test_a_cap_on_tables_that_truncates_stacks_is_named_with_its_setting(self):
        _, daemon = self.script_under_daemon(f"exec {self.large[0]}", '[user_stacks]\ntable_size = "2 MB"')
        selection = self.wait_for_bound(daemon, "unwind_table_size")
        wait_for(lambda: not daemon.json("status")["healthy"], "a problem")
        self.assertBound(daemon, "unwind_table_size", "Raise user_stacks.table_size.", *selection)

    def test_a_table_of_stacks_that_is_too_small_is_named_with_its_setting(self):
        _, daemon = self.script_under_daemon(f"exec {build_stacks(self.tmp)} too_deep",
                                             "[sampling]\ntable_rows = 4")
        selection = self.wait_for_bound(daemon, "stack_room")
        self.assertBound(daemon, "stack_room", "nearly full. Raise sampling.table_rows.", *selection)

    def test_the_limit_on_depth_is_named(self):
        _, daemon = self.script_under_daemon(f"exec {build_stacks(self.tmp)} too_deep")
        selection = self.wait_for_bound(daemon, "user_stack_depth")
        self.assertBound(daemon, "user_stack_depth", "deeper than 256 frames", *selection)

    def test_a_perf_map_that_is_too_large_is_named(self):
        (self.tmp / "jit.py").write_text(OVERFULL_PERF_MAP)
        process, daemon = self.script_under_daemon(f"exec {sys.executable} jit.py")
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
        selection = self.wait_for_bound(daemon, "perf_map_size")
        self.assertBound(daemon, "perf_map_size", "a perf map has too many entries", *selection)
