"""Callers and names in code that has no unwind entries, changes stacks, or is loaded in odd ways."""

import collections
import re
import zipfile
from pathlib import Path

from support import ARCH, run, wait_for
from support.go_code import CgoTests
from support.user_code import TO_MAIN, UserCodeTest, address_of, build, matching, user_stacks

ZIP_HEADER_BYTES = 30


class Loaded(UserCodeTest):
    def test_a_copy_of_the_text_keeps_its_names_and_callers(self):
        for kind, how in ("-pie", "mremap"), ("-no-pie", "mmap"):
            program = build(self.tmp / how, "huge_text.c", kind)
            with self.subTest(how), self.spawn(program, how) as process:
                self.wait_for_stack(process.pid, f"^{TO_MAIN};caller;work$")
                later = self.daemon("--frequency", 999, pid=process.pid)
                self.wait_for_stack(process.pid, f"^{TO_MAIN};caller;work$", later)

    def test_other_code_in_place_of_the_text_gets_none_of_its_names(self):
        process = self.spawn(build(self.tmp / "packer", "huge_text.c", "-fno-omit-frame-pointer"), "other")
        wait_for(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "moved\n", "the move")
        for daemon in self.kheatd, self.daemon("--frequency", 999, pid=process.pid):
            self.wait_for_stack(process.pid, rf"^{TO_MAIN};\[unknown\]$", daemon)
            self.assertNever(user_stacks(self.past("--pid", process.pid, daemon=daemon)), "work")

    def test_a_program_that_the_loader_is_asked_to_run_is_whole(self):
        program = build(self.tmp / "named", "named.c")
        loader = re.search(r"interpreter: (.*)\]", run("readelf", "-l", program).stdout)[1]
        self.assertMostly(self.run_and_profile(loader, program), f"^{TO_MAIN};caller;hot$")

    def test_a_library_inside_an_archive_has_its_callers_and_no_wrong_name(self):
        library = build(self.tmp / "inner.so", "probed.c", "-shared", "-fPIC", "-Wl,-Bsymbolic",
                        "-fno-omit-frame-pointer")
        entry = address_of(library, "outer")
        archive, offset = self.tmp / "app.zip", 65536
        with zipfile.ZipFile(archive, "w") as packed:
            member = zipfile.ZipInfo("inner.so")
            member.extra = bytes(offset - ZIP_HEADER_BYTES - len(member.filename))
            packed.writestr(member, library.read_bytes())
        program = build(self.tmp / "packed", "packed.c", "-fno-omit-frame-pointer")
        self.assertMostly(self.run_and_profile(program, archive, offset, entry), rf"^{TO_MAIN}(;\[unknown\]){{3}}$")


class Cgo(CgoTests, UserCodeTest):
    """With Debian's Go."""


if ARCH == "amd64":
    class Musl(UserCodeTest):
        """musl has no unwind entries and no frame pointers, and Debian strips it."""

        def stacks_of(self, *flags):
            return self.run_and_profile(build(self.tmp / "musl", "libc_calls.c", *flags, compiler="musl-gcc"),
                                        samples=300)

        def test_both_threads_are_whole_and_a_stripped_function_is_one_row(self):
            stacks = self.stacks_of()
            # About 0.4% of the samples are in one function of musl's sort from which the stack is [truncated].
            self.assertMostly(stacks, r"^_start;[^;]+;main;sorter|^[^;]*(clone|libc.so\+)[^;]*;[^;]+;thread_main", 0.97)
            self.assertMostly(stacks, ";thread_main;copier;memcpy$", 0.1)
            self.assertMostly(stacks, ";main;sorter;qsort", 0.1)
            self.assertLess(len({name for stack in stacks for name in stack.split(";") if "+0x" in name}), 14)

        def test_a_static_program_with_no_symbol_and_no_entry_is_whole(self):
            stacks = self.stacks_of("-static", "-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
            self.assertMostly(stacks, r"^musl\+0x", 0.99)
            leaves = collections.Counter(stack.split(";")[-1] for stack in stacks)
            self.assertLess(len(leaves), 14, leaves)
            self.assertGreater(matching(stacks, r"^([^;]+;){6}"), 30)
