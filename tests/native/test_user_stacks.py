"""Stacks of code without frame pointers are exact, or marked as cut."""

import collections
import os
import struct

from support import ARCH, run
from support.user_code import SOURCES, TO_MAIN, UserCodeTest, build, build_stacks, matching

CUT = r"^\[truncated\];"

# What the C library and the kernel call these.
SIGNAL_RETURN, THREAD_ROOT = {"amd64": ("__restore_rt", r"\w*clone3?"),
                              "arm64": ("__kernel_rt_sigreturn", "thread_start")}[ARCH]
# main sets a frame pointer, and calls code that has no symbol, no unwind entry and no frame pointer.
BARE_CALL = {"amd64": "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16; mov %rsp, %rbp\n"
                      "call 1f; .cfi_endproc; .fill 32, 1, 0x90; 1: jmp 1b",
             "arm64": "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16\n"
                      ".cfi_offset x30, -8; mov x29, sp; bl 1f; .cfi_endproc; .fill 8, 4, 0; 1: b 1b"}[ARCH]


def thumb_program(name):
    """A 32-bit Arm program whose one function is a jump to itself. No assembler for it is at hand."""
    base, code_at, symbols_at, names_at, sections_at = 0x10000, 84, 88, 136, 200
    entry = base + code_at + 1
    header = struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1", 2, 40, 1, entry, 52, sections_at,
                         0x5000000, 52, 32, 1, 40, 4, 3)
    segment = struct.pack("<8I", 1, 0, base, base, symbols_at, symbols_at, 5, 0x10000)
    symbols = bytes(16) + struct.pack("<IIIBBH", 1, entry - 1, 0, 0, 0, 1) \
        + struct.pack("<IIIBBH", 4, entry, 2, 0x12, 0, 1)
    sections = bytes(40) + struct.pack("<10I", 0, 1, 6, base + code_at, code_at, 4, 0, 0, 2, 0) \
        + struct.pack("<10I", 0, 2, 0, 0, symbols_at, 48, 3, 2, 4, 16) \
        + struct.pack("<10I", 0, 3, 0, 0, names_at, 64, 0, 0, 1, 0)
    return header + segment + b"\xfe\xe7\0\0" + symbols + f"\0$t\0{name}".encode().ljust(64, b"\0") + sections


class Stacks(UserCodeTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.program = build_stacks(cls.folder)

    def assertShape(self, shape, frames):
        self.assertMostly(self.run_and_profile(self.program, shape), f"^{TO_MAIN};{frames}$")

    def test_a_chain_through_qsort_is_exact(self):
        self.assertShape("chain", r"chain;second;third;(\w*sort[\w.]*;)+compare;leaf")

    def test_code_without_unwind_entries_is_walked_by_frame_pointer(self):
        self.assertShape("uncharted", "uncharted;uncharted_outer;uncharted_inner;leaf")

    def test_a_signal_at_a_first_instruction_keeps_the_interrupted_function(self):
        for shape in "signal_here", "signal_aside":
            with self.subTest(shape):
                self.assertShape(shape, f"{shape};faults_at_once;{SIGNAL_RETURN};handler;leaf")

    def test_a_call_that_ends_a_function_belongs_to_it(self):
        self.assertShape("noreturn_call", "noreturn_call;ends_in_call;leaf")

    def test_unusual_frames_have_their_callers(self):
        for shape, frames in [("frame_in_scratch", ""), ("frame_by_expression", ""),
                              ("through_base_pointer", ";frame_in_base_pointer;leaf"), ("huge_frame", ";use;leaf"),
                              ("growing_frame", ";use;leaf"), ("realigned_frame", ";use;leaf")]:
            with self.subTest(shape):
                self.assertShape(shape, shape + frames)

    def test_what_cannot_be_walked_is_named_and_marked(self):
        before = self.kheatd.counter("user_stacks.truncated.no_unwind_rule")
        for shape in "no_cfi", "frame_by_arithmetic":
            with self.subTest(shape):
                self.assertMostly(self.run_and_profile(self.program, shape), f"{CUT}{shape}$")
        self.assertGreater(self.kheatd.counter("user_stacks.truncated.no_unwind_rule"), before + 40)

    def test_stripped_assembly_that_sets_no_frame_pointer_is_marked_and_skips_no_caller(self):
        source = self.tmp / "bare.s"
        source.write_text('.section .note.GNU-stack, "", @progbits\n.text\n.globl main\n'
                          f"main: .cfi_startproc; {BARE_CALL}\n")
        program = build(self.tmp / "bare", "-s", source)
        self.assertMostly(self.run_and_profile(program), CUT + r"bare\+0x\w+$")

    def test_a_deep_stack_is_whole(self):
        self.assertShape("deep", "deep;(recurse;){200}leaf")

    def test_a_stack_past_the_limit_keeps_its_leaf_end(self):
        self.assertMostly(self.run_and_profile(self.program, "too_deep"),
                          CUT + "(recurse;){255}leaf$")
        self.assertGreater(self.kheatd.counter("user_stacks.truncated.too_deep"), 20)

    def test_threads_are_whole_also_after_their_leader_has_exited(self):
        for shape in "thread", "orphan_thread":
            with self.subTest(shape):
                self.assertMostly(self.run_and_profile(self.program, shape),
                                  f"^{THREAD_ROOT};start_thread;thread_main;leaf$")

    def test_a_coroutine_is_not_joined_to_the_stack_that_made_it(self):
        stacks = self.run_and_profile(self.program, "coroutine")
        self.assertMostly(stacks, CUT + "([^;]+;)?coroutine_main;leaf$")

    def test_a_sample_in_the_kernel_has_its_user_stack(self):
        process = self.spawn(self.program, "system_call")
        self.assertMostly(self.profile("--pid", process.pid, "--context", "syscall"),
                          f"^{TO_MAIN};system_call;read$")

    def test_the_vdso_is_named_and_walked(self):
        stacks = self.run_and_profile(self.program, "vdso", samples=200)
        self.assertMostly(stacks, f"^{TO_MAIN};vdso", at_least=0.95)
        self.assertGreater(matching(stacks, r"vdso;clock_gettime;(\[vdso\]\+0x|__kernel_clock_gettime)|;time$"), 20)
        self.assertNever(stacks, "unknown")

    def test_thousands_of_mappings_do_not_hide_the_code(self):
        self.assertMostly(self.run_and_profile(self.program, "many_mappings", samples=200),
                          f"^{TO_MAIN};many_mappings;")

    def test_thousands_of_executable_mappings_do_not_hide_the_c_library(self):
        process = self.spawn(self.program, "much_code")
        self.wait_for_stack(process.pid, f"^{TO_MAIN};much_code;chain;")
        self.assertMostly(self.profile("--pid", process.pid),
                          rf"^{TO_MAIN};much_code;chain;second;third;\w*sort")

    def test_a_compressed_debug_frame_is_read(self):
        for packing in "zlib", "zlib-gnu", "zstd":
            with self.subTest(packing):
                # A section that would not shrink stays as it is.
                padding = self.tmp / "padding.c"
                padding.write_text("".join(f"void {packing[-1]}{i}(void) {{}}\n" for i in range(100)))
                program = build(self.tmp / packing, "named.c", padding, "-g", "-fno-asynchronous-unwind-tables")
                run("objcopy", f"--compress-debug-sections={packing}", program)
                self.assertRegex(run("readelf", "-SW", program).stdout, r"\.zdebug_frame|\.debug_frame .* C ")
                self.assertMostly(self.run_and_profile(program), f"^{TO_MAIN};caller;hot$")

    def test_a_32_bit_program_is_named(self):
        if ARCH == "arm64":
            # The kernel follows no frame pointer of Thumb code.
            program = self.tmp / "small"
            program.write_bytes(thumb_program("spin"))
            program.chmod(0o755)
            self.assertMostly(self.run_and_profile(program), CUT + "spin$")
            return
        source = self.tmp / "small.s"
        source.write_text(".globl _start; _start: xor %ebp, %ebp; call spin\n"
                          "spin: push %ebp; mov %esp, %ebp; 1: jmp 1b\n")
        program = build(self.tmp / "small", "-m32", "-nostdlib", "-static", source)
        self.assertMostly(self.run_and_profile(program), "^_start;spin$")

    def test_go_is_named_and_walked_also_when_stripped(self):
        for flags in "", "-s -w":
            with self.subTest(flags):
                run("go", "build", f"-ldflags={flags}", "-o", self.tmp / "go", SOURCES / "callers.go",
                    env={**os.environ, "GOCACHE": str(self.folder / "go"), "GOTOOLCHAIN": "local"})
                stacks = self.run_and_profile(self.tmp / "go", samples=200)
                # Only the system stack, where the runtime does some of its work, leads to no root.
                in_main = collections.Counter({stack: n for stack, n in stacks.items() if "main." in stack})
                self.assertMostly(in_main, r"^runtime.goexit[^;]*;runtime.main;main.main", at_least=0.97)
                self.assertMostly(stacks, "^runtime.goexit[^;]*;runtime.main;main.main;main.work;main.count$",
                                  at_least=0.05)
                self.assertNever(stacks, CUT + r".*main\.count$")
                self.assertNever(stacks, r"main.main;main.count|\+0x")

    def test_distribution_programs_are_whole(self):
        for command in [("perl", "-e", "while (1) { my %h = map { $_ => 1 } 1..1000 }"),
                        ("sh", "-c", "exec xz -T1 </dev/urandom >/dev/null")]:
            with self.subTest(command[0]):
                self.assertMostly(self.run_and_profile(*command, samples=200),
                                  "^[^;]+;__libc_start_main;", at_least=0.97)


class WithoutTables(UserCodeTest):
    config = "[user_stacks]\nunwind_tables = false\n"

    def test_frame_pointers_are_followed_and_nothing_is_invented(self):
        with_pointers = build(self.tmp / "pointers", "named.c", "-O0", "-fno-omit-frame-pointer")
        # arm64's C library keeps frame pointers. So there a program without them is not cut, and
        # loses callers, as docs/user-stacks.md says.
        to_main = TO_MAIN if ARCH == "arm64" else "__libc_start_call_main;main"
        self.assertMostly(self.run_and_profile(with_pointers), f"^{to_main};caller;hot$")
        if ARCH == "amd64":
            without = build(self.tmp / "plain", "named.c")
            self.assertMostly(self.run_and_profile(without), CUT + "hot$")
        self.assertFalse(self.kheatd.feature("unwind_tables")["on"])
        self.assertEqual(self.kheatd.counter("user_stacks.table_bytes"), 0)
