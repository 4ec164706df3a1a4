"""Names stay true while processes and their files change."""

import os
import shutil
import signal
from pathlib import Path

from support import ARCH, misnamed, run, wait_for
from support.user_code import TO_MAIN, UserCodeTest, build, build_stacks, matching, user_stacks

BUILDS = "hot_[ab]"


class Changes(UserCodeTest):
    """The two builds have their functions at the same addresses, and run under those names."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.a, cls.b = (build(cls.folder / name, "named.c", "-no-pie", name=name)
                        for name in ("hot_a", "hot_b"))

    def copy(self, program, name="program"):
        return Path(shutil.copy(program, self.tmp / name))

    def in_memory(self, path):
        memory = os.memfd_create("unpacked")
        self.addCleanup(os.close, memory)
        os.write(memory, path.read_bytes())
        return memory

    def libraries(self):
        return [build(self.tmp / f"{name}.so", "-shared", "-fPIC", "library.c", name=name)
                for name in ("hot_a", "hot_b")]

    def assertEachKeepsItsName(self, stacks, at_least=0.8):
        self.assertEqual(misnamed(stacks, BUILDS), [])
        for name in "hot_a", "hot_b":
            own = user_stacks(each for each in stacks if each[0][0].startswith(name))
            self.assertMostly(own, rf";{name}\b", at_least)

    def test_an_exec_starts_afresh_from_any_thread(self):
        for environment in {}, {"FROM_THREAD": "1"}:
            with self.subTest(environment):
                process = self.spawn(self.a, 200, self.b, 200, env=environment)
                self.assertEqual(process.wait(), 0)
                self.assertEachKeepsItsName(self.past("--pid", process.pid))

    def test_short_processes_are_named_after_they_have_exited(self):
        program = self.copy(self.a, "short")
        run("sh", "-c", f"for i in $(seq 200); do {program} 5; done")
        self.assertMostly(user_stacks(self.past("--comm", "short")), f"^{TO_MAIN};caller;hot_a", 0.7)

    def test_a_short_program_keeps_its_names_when_deleted_at_once(self):
        program = self.copy(self.b, "fleeting")
        run("sh", "-c", f"{program} 150; rm {program}")
        self.assertMostly(user_stacks(self.past("--comm", "fleeting")), ";hot_b")

    def test_a_file_overwritten_between_runs_gives_each_its_own_names(self):
        for name in "hot_a", "hot_b":
            (self.tmp / name).symlink_to("program")
        run("sh", "-c", f"for i in 1 2 3; do for b in hot_a hot_b; do cp -p {self.folder}/$b program;"
                        " ./$b 120; done; done", cwd=self.tmp)
        self.assertEachKeepsItsName(self.past("--comm", "hot_?"), at_least=0.6)

    def test_libraries_at_one_address_keep_their_own_samples(self):
        process = self.spawn(build(self.tmp / "plugins", "plugins.c"), 20, 40, *self.libraries())
        self.assertEqual(process.wait(), 0)
        self.assertEachKeepsItsName(self.past("--pid", process.pid))

    def test_code_that_is_moved_over_other_code_never_gets_its_names(self):
        # Only their inodes tell these apart, so they must not be in an overlay, as /tmp may be.
        files = [self.in_memory(library) for library in self.libraries()]
        libraries = [f"/proc/self/fd/{file}" for file in files]
        program = build(self.tmp / "moves", "moves.c")
        for how, in_the_end in ("file", f"^{TO_MAIN};library_entry;hot_b$"), ("copy", r"\[unknown\]$"):
            with self.subTest(how), self.spawn(program, how, *libraries, pass_fds=files) as process:
                self.wait_for_stack(process.pid, ";hot_a$")
                process.send_signal(signal.SIGUSR1)
                wait_for(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "moved\n", "the move")
                self.wait_for_stack(process.pid, in_the_end)
                self.assertNever(user_stacks(self.past("--pid", process.pid, "--comm", "moved")), "hot_a")

    def test_a_program_that_moves_a_copy_over_its_own_text_keeps_its_names(self):
        process = self.spawn(build(self.tmp / "moves", "moves.c"), "self")
        self.wait_for_stack(process.pid, ";own_spin$")
        process.send_signal(signal.SIGUSR1)
        self.assertMostly(self.profile("--pid", process.pid, "--comm", "moved"), "own_spin")

    def test_jit_code_that_is_replaced_changes_its_name(self):
        # On arm64, a frame record leads on only to a caller that has one too.
        flags = ["-fno-omit-frame-pointer"] if ARCH == "arm64" else []
        process = self.spawn(build(self.tmp / "jit", "jit.c", *flags), "hot_a", "hot_b")
        for name in "hot_a", "hot_b":
            self.wait_for_stack(process.pid, f"^{TO_MAIN};enter_jit;{name}$")
            process.send_signal(signal.SIGUSR1)
        process.wait()
        self.assertEqual(misnamed(self.past("--pid", process.pid), BUILDS), [])

    def test_jit_code_keeps_its_caller_in_its_prologue_and_at_its_return(self):
        process = self.spawn(build(self.tmp / "jit", "jit.c", "-fno-omit-frame-pointer"), "brief",
                             env={"ROUNDS": "1"})
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
        self.wait_for_stack(process.pid, ";enter_jit;brief$")
        self.assertNever(self.profile("--pid", process.pid, samples=200), ";main;brief$")

    def test_a_program_in_memory_is_named(self):
        memory = self.in_memory(self.a)
        stacks = self.run_and_profile(f"/proc/self/fd/{memory}", pass_fds=[memory])
        self.assertMostly(stacks, f"^{TO_MAIN};caller;hot_a$")

    def test_processes_from_before_the_daemon_are_named_whatever_became_of_their_files(self):
        replaced, deleted = (self.spawn(self.copy(self.a, name)) for name in ("replaced", "deleted"))
        self.copy(self.b).rename(self.tmp / "replaced")
        (self.tmp / "deleted").unlink()
        stacks = build_stacks(self.tmp)
        orphan, parent = self.spawn(stacks, "orphan_thread"), self.spawn(stacks, "forks")
        wait_for(lambda: "zombie" in Path(f"/proc/{orphan.pid}/status").read_text(), "the leader")

        daemon = self.daemon("--frequency", 999)
        for process in replaced, deleted:
            self.assertMostly(self.profile("--pid", process.pid, daemon=daemon),
                              f"^{TO_MAIN};caller;hot_a$")
            process.close()
        self.assertMostly(self.profile("--pid", orphan.pid, daemon=daemon), ";thread_main;leaf$")
        orphan.close()
        children = self.profile("--comm", "stacks", "--context", "user", daemon=daemon, samples=100)
        self.assertGreater(matching(children, f"^{TO_MAIN};forks;forked_work$"), 70, children)
        self.assertTrue(parent.running())
