"""The caller is right wherever arm64 keeps the return address, and also when that is signed."""

import re
from pathlib import Path

from support import run
from support.user_code import TO_MAIN, UserCodeTest, build, build_stacks, matching

ARCHITECTURES = ["arm64"]
KERNELS = ["6.1", "6.12", "6.12-16k", "6.12-nmi"]

CUT = r"^\[truncated\];"
WITH_RECORDS = ["bare_leaf", "bare_prologue", "bare_after_call", "bare_epilogue"]


class LinkRegisterTest(UserCodeTest):
    def shape(self, name, *flags):
        return self.run_and_profile(build(self.tmp / name, "link_register.S", f"-DSHAPE={name}", *flags))


class WithTables(LinkRegisterTest):
    def assertShapes(self, *names):
        for name in names:
            with self.subTest(name):
                self.assertMostly(self.shape(name), f"^{TO_MAIN};outer;{name}$")

    def test_a_function_without_an_unwind_entry_has_its_caller_throughout(self):
        self.assertShapes(*WITH_RECORDS, "bare_without_record")

    def test_an_entry_that_holds_only_at_calls_misplaces_no_caller(self):
        self.assertShapes("late_prologue", "late_epilogue")

    def test_mapping_symbols_name_nothing(self):
        self.assertShapes("unsized_with_data")

    def test_stripped_code_has_its_caller_or_is_cut(self):
        for name in "bare_leaf", "bare_after_call", "bare_epilogue":
            with self.subTest(name):
                self.assertMostly(self.shape(name, "-s"), rf"^[^;]+;__libc_start_main;[^;]+(;{name}\+0x\w+){{3}}$")
        self.assertMostly(self.shape("bare_without_record", "-s"), CUT + "[^;]+$")

    def test_signed_return_addresses_are_stripped(self):
        self.assertIn("paca", Path("/proc/cpuinfo").read_text().split())
        self.assertShapes("signed_in_register")
        for protection, augmentation in ("standard", "zR"), ("pac-ret+leaf+b-key", "zRB"):
            program = build_stacks(self.tmp, f"-mbranch-protection={protection}")
            self.assertIn(f'"{augmentation}"', run("readelf", "-wf", program).stdout)
            for shape, frames in [("uncharted", "uncharted_outer;uncharted_inner"),
                                  ("signal_here", "faults_at_once;__kernel_rt_sigreturn;handler")]:
                with self.subTest(protection=protection, shape=shape):
                    self.assertMostly(self.run_and_profile(program, shape),
                                      f"^{TO_MAIN};{shape};{frames};leaf$")

    def test_a_return_from_a_signal_is_not_the_function_after_it(self):
        stacks = self.run_and_profile(build_stacks(self.tmp), "many_signals", samples=400)
        self.assertGreater(matching(stacks, ";many_signals;kill;__kernel_rt_sigreturn$"), 0)
        self.assertNever(stacks, r"__kernel_(?!rt_sigreturn)|\[vdso\]")

    def test_every_sample_in_the_vdso_has_its_caller(self):
        stacks = self.run_and_profile(build_stacks(self.tmp), "vdso", samples=200)
        in_vdso = [stack for stack in stacks if re.search(r"__kernel_|\[vdso\]", stack)]
        self.assertNotEqual(in_vdso, [])
        for stack in in_vdso:
            self.assertRegex(stack, f"^{TO_MAIN};vdso;(clock_gettime|time);")


class WithoutTables(LinkRegisterTest):
    config = "[user_stacks]\nunwind_tables = false\n"

    def test_the_code_ahead_tells_where_the_caller_is(self):
        for name in WITH_RECORDS:
            with self.subTest(name):
                self.assertMostly(self.shape(name), f";main;outer;{name}$")

    def test_a_function_that_keeps_no_frame_record_is_cut(self):
        self.assertMostly(self.shape("bare_without_record"), CUT + "bare_without_record$")

    def test_a_signal_keeps_the_interrupted_function(self):
        program = build_stacks(self.tmp, "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")
        self.assertMostly(self.run_and_profile(program, "signal_here"),
                          ";faults_at_once;__kernel_rt_sigreturn;handler;leaf$")
