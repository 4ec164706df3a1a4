"""Generated code keeps its names and its callers, or the answer says why not."""

import signal

from support import ARCH, misnamed, run
from support.user_code import TO_MAIN, UserCodeTest, build, matching, user_stacks

# On arm64, a frame record leads on only to a caller that has one too.
FLAGS = ["-fno-omit-frame-pointer"] if ARCH == "arm64" else []


class Generated(UserCodeTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.listed = build(cls.folder / "listed", "listed.c", *FLAGS)
        # Its frame pointer is what would lead past the generated callers.
        cls.generated = build(cls.folder / "generated", "generated.c", "-fno-omit-frame-pointer")

    def start(self, *command):
        process = self.spawn(*command)
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
        return process

    def test_a_map_that_is_written_anew_is_read_anew(self):
        names = "hot_a", "hot_b", "hot_c"
        process = self.start(self.listed, "anew", *names)
        for name in names:
            self.wait_for_stack(process.pid, f"^{TO_MAIN};enter;{name}$")
            process.send_signal(signal.SIGUSR1)
        process.wait()
        self.assertEqual(misnamed(self.past("--pid", process.pid), "hot_[abc]"), [])

    def test_a_map_that_is_too_large_names_what_runs_from_either_end(self):
        for end in "last", "first":
            with self.subTest(end), self.start(self.listed, end) as process:
                self.wait_for_stack(process.pid, f"^{TO_MAIN};enter;hot$")

    def test_code_in_a_memfd_that_keeps_being_written_is_whole_and_named(self):
        process = self.start(self.generated, "mirrored")
        # The shared daemon would bind the files of the test's own clients too.
        daemon = self.daemon("--frequency", 999, pid=process.pid)
        self.wait_for_stack(process.pid, f"^{TO_MAIN};enter;hot$", daemon)
        before = daemon.counter("user_stacks.bound_files")
        stacks = self.profile("--context", "user", daemon=daemon, samples=200)
        self.assertMostly(stacks, f"^{TO_MAIN};enter;hot$", at_least=0.8)
        self.assertNever(stacks, "memfd")
        self.assertLess(daemon.counter("user_stacks.bound_files"), before + 3)

    def test_the_answer_says_once_which_switch_gives_names(self):
        for program, how, bound, words in [
                ("beam.smp", "mirrored", "jit_erlang", "Run erl with +JPperf true."),
                ("other", "mirrored", "jit_dotnet", "DOTNET_PerfMapEnabled=1")]:
            copy = self.tmp / program
            copy.write_bytes(self.generated.read_bytes())
            copy.chmod(0o755)
            with self.subTest(bound), self.start(copy, how, "nameless") as process:
                self.wait_for_stack(process.pid, r";enter;\[unknown\]$")
                top = self.kheatd.json("top", "--for", "200ms")
                self.assertEqual([each["name"] for each in top["bounds"] if each["name"].startswith("jit_")], [bound])
                done = self.kheatd.kheat("top", "--since", top["from"], "--until", top["to"])
                self.assertEqual(" ".join((done.stdout + done.stderr).split()).count(words), 1)
        self.assertTrue(self.kheatd.json("status")["healthy"])

    def test_code_that_has_a_map_gets_no_advice(self):
        process = self.start(self.listed, "anew", "hot")
        self.wait_for_stack(process.pid, ";hot$")
        bounds = self.kheatd.json("top", "--for", "200ms")["bounds"]
        self.assertEqual([each for each in bounds if each["name"].startswith("jit_")], [])

    if ARCH == "amd64":
        def test_code_without_a_frame_pointer_has_all_its_callers(self):
            process = self.start(self.generated, "frameless")
            self.wait_for_stack(process.pid, ";hot$")
            self.assertMostly(self.profile("--pid", process.pid), f"^{TO_MAIN};enter;outer;middle;hot$", 0.95)

        def test_callers_that_cannot_be_found_are_never_skipped(self):
            process = self.start(self.generated, "endless")
            self.wait_for_stack(process.pid, r"^\[truncated\];middle;hot$")
            stacks = user_stacks(self.past("--pid", process.pid))
            self.assertEqual(matching(stacks, "^_start.*hot$"), 0, stacks)
