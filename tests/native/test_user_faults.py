"""A bad file costs its own names only, and tables stay within their bounds."""

import contextlib
import os
import shutil
import signal
import socket
import struct

from support import ARCH, wait_for
from support.usage import children, descriptors
from support.user_code import TO_MAIN, UserCodeTest, build, distinct_builds, matching, user_stacks

WHOLE = f"^{TO_MAIN};caller;hot$"

# What grows and what shrinks the stack by 16 bytes.
GROW, SHRINK = {"amd64": ("sub $16, %rsp", "add $16, %rsp"),
                "arm64": ("sub sp, sp, #16", "add sp, sp, #16")}[ARCH]


def with_many_functions(folder, name, count):
    """named.c, with no library, among many functions that each have a symbol and four unwind rows."""
    source = folder / f"{name}.s"
    source.write_text('.section .note.GNU-stack, "", @progbits\n.text\n' + "".join(
        f".type {name}{i}, @function; {name}{i}: .cfi_startproc;"
        + f"{GROW}; .cfi_adjust_cfa_offset 16;" * 2 + f"{SHRINK}; .cfi_adjust_cfa_offset -16;" * 2
        + f"ret; .cfi_endproc; .size {name}{i}, . - {name}{i}\n"
        for i in range(count)))
    return build(folder / name, "named.c", source, "-static")


class Faults(UserCodeTest):
    def test_a_malformed_file_costs_only_its_own_names(self):
        sound = build(self.tmp / "sound", "named.c")
        damages = {"sections": (0x28, struct.pack("<Q", 0x40)),
                   "section_count": (0x3c, b"\xff\xfe"),
                   "string_table": (0x3e, b"\x01\x00")}
        for name, (offset, garbage) in damages.items():
            with self.subTest(name):
                damaged = shutil.copy(sound, self.tmp / name)
                with open(damaged, "r+b") as file:
                    file.seek(offset)
                    file.write(garbage)
                self.assertMostly(self.run_and_profile(damaged), rf";(hot|{name}\+0x\w+)$")
        self.assertMostly(self.run_and_profile(sound), WHOLE)
        self.assertEqual(self.kheatd.counter("user_files.child_replaced"), 0)

    def test_a_child_that_dies_or_stops_answering_is_replaced_while_sampling_goes_on(self):
        daemon = self.daemon("--frequency", 999)
        known = self.spawn(build(self.tmp / "known", "named.c"))
        self.wait_for_stack(known.pid, WHOLE, daemon)
        for replaced, number in enumerate([signal.SIGKILL, signal.SIGSTOP], 1):
            [child] = children(daemon.pid)
            os.kill(child, number)
            # The request that a stopped child leaves unanswered gets the blame.
            self.spawn(build(self.tmp / f"blamed{replaced}", "named.c"), 100).wait()
            self.assertMostly(user_stacks(daemon.stacks("--for", "200ms", "--pid", known.pid)), WHOLE)
            wait_for(lambda: daemon.counter("user_files.child_replaced") == replaced, "a new child")
            with self.spawn(build(self.tmp / f"later{replaced}", "named.c")) as later:
                self.wait_for_stack(later.pid, WHOLE, daemon)
            self.assertNotIn(child, children(daemon.pid))

    def test_a_child_that_keeps_dying_is_a_problem(self):
        daemon = self.daemon()

        def kill_and_look():
            for child in children(daemon.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
            return "child that reads users' files" in " ".join(daemon.json("status")["problems"])

        self.assertEqual(daemon.json("status")["problems"], [])
        wait_for(kill_and_look, "a problem", interval=0.3)

    def test_a_cache_that_cannot_be_written_is_a_problem_until_it_can(self):
        cache = self.tmp / "state/symbols"
        cache.parent.mkdir()
        cache.touch()
        daemon = self.daemon("--frequency", 999, state_dir=cache.parent)
        for name, is_problem in ("blocked", True), ("freed", False):
            with self.spawn(with_many_functions(self.tmp, name, 2000)) as process:
                self.wait_for_stack(process.pid, WHOLE, daemon)
            problems = " ".join(daemon.json("status")["problems"])
            self.assertEqual(f"cannot be cached in {cache}" in problems, is_problem, problems)
            if is_problem:
                cache.unlink()

    def held_back(self, *command):
        """A stopped process, so that a daemon can be started for it alone."""
        process = self.spawn(*command)
        process.send_signal(signal.SIGSTOP)
        return process

    def test_copies_are_parsed_once_and_not_again_after_a_restart(self):
        program = with_many_functions(self.tmp, "large", 2000)
        copies = [shutil.copy(program, self.tmp / f"copy{number}") for number in range(4)]
        cached = []
        for _ in range(2):
            process = self.held_back(*[word for copy in copies for word in (copy, 150)], program)
            with self.daemon("--frequency", 999, state_dir=self.tmp / "state", pid=process.pid) as daemon:
                process.send_signal(signal.SIGCONT)
                self.profile("--comm", "large", daemon=daemon)
                self.assertMostly(user_stacks(self.past("--comm", "copy3", daemon=daemon)), ";hot")
                self.assertLessEqual(daemon.counter("user_files.parsed"), 2)  # with the vDSO
                self.assertLessEqual(daemon.counter("user_stacks.tables"), 2)
            process.close()
            cached.append([file.stat().st_ino for file in (self.tmp / "state/symbols").iterdir()])
        self.assertEqual(len(cached[0]), 1)
        self.assertEqual(cached[0], cached[1])

    def test_copies_of_a_program_with_200_000_symbols_are_parsed_once_while_debuginfod_never_replies(self):
        source = self.tmp / "many.s"
        source.write_text('.section .note.GNU-stack, "", @progbits\n.text\n' + "".join(
            f".globl f{i}; f{i}: ret\n" for i in range(200_000)))
        program = build(self.tmp / "many", "named.c", source, "-rdynamic", "-s", "-fuse-ld=lld")
        copies = [shutil.copy(program, self.tmp / f"copy{number}") for number in range(10)]
        server = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        runs, daemon = self.script_under_daemon(
            "while :; do for copy in copy*; do ./$copy 2 & done; wait; done",
            f'[user_stacks]\ndebuginfod_urls = ["http://127.0.0.1:{server.getsockname()[1]}"]')

        def every_copy_is_named():
            stacks = daemon.stacks("--since", "10m")
            return len({stack[0] for stack, _ in stacks if "caller" in stack}) == len(copies)

        wait_for(every_copy_is_named, "names in every copy")
        runs.close()
        counters = daemon.json("status")["counters"]
        self.assertGreater(counters["user_files.debuginfod_pending"], 0)
        self.assertLess(counters["user_files.debuginfod_pending"], len(copies))
        self.assertLessEqual(counters["user_files.parsed"], counters["user_files.indexes"] + 1)

    def test_hundreds_of_deleted_programs_leave_no_descriptors_and_stay_under_the_table_cap(self):
        distinct_builds(build(self.tmp / "first", "named.c"), 300)
        runs, daemon = self.script_under_daemon("for each in once*; do ./$each 4; done",
                                                '[user_stacks]\ntable_size = "1 MB"')
        before = descriptors(daemon.pid)
        runs.wait()
        self.assertGreater(matching(user_stacks(self.past(daemon=daemon)), ";hot"), 100)
        for program in self.tmp.glob("once*"):
            program.unlink()
        wait_for(lambda: descriptors(daemon.pid) <= before + 4, "descriptors to be closed")
        self.assertLessEqual(daemon.counter("user_stacks.table_bytes"), 1 << 20)

    def test_a_table_that_is_no_longer_used_makes_room_under_the_cap(self):
        first, second = (with_many_functions(self.tmp, name, 32000) for name in ("first", "second"))
        process = self.held_back(first, 500, second)
        daemon = self.daemon(pid=process.pid, config='[user_stacks]\ntable_size = "1 MB"\n')
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: daemon.counter("user_stacks.tables_evicted"), "an eviction")
        self.wait_for_stack(process.pid, WHOLE, daemon)
        self.assertLessEqual(daemon.counter("user_stacks.table_bytes"), 1 << 20)
