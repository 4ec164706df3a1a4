"""Python's frames stand among the native ones, with their files and lines."""

import collections
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

from support import IN_GUEST, ROOT, row, run, wait_for
from support.usage import bpf_objects
from support.user_code import UserCodeTest, build, matching, user_stacks

FIXTURES = ROOT / "tests/fixtures/runtimes/python"
SCENES = FIXTURES / "scenes.py"
NATIVE = r"(;[^;(]+)*"
# Where a thread starts. On arm64 only glibc's debug file names that.
THREAD = r"^(clone3?|thread_start|libc\.so\.6\+0x\w+)"


def line_of(comment):
    return 1 + [line.endswith(f"# {comment}") for line in SCENES.read_text().splitlines()].index(True)


def calls(*names):
    """A pattern for these Python functions, with none but native frames between them."""
    return NATIVE.join(rf";([\w.<>]+\.)?{name} \([^;]+:\d+\)" for name in names)


def whole(*names):
    return "^_start" + NATIVE + calls("<module>", *names)


BAKING = ("plain", "bake", "knead")


class Interpreter(UserCodeTest):
    """What depends on the version. The matrix runs it on each."""

    python = Path("/usr/bin/python3.11")
    library = Path("/usr/lib", os.uname().machine + "-linux-gnu", "libpython3.11.so.1.0")

    def scene(self, *arguments, pattern, python=None, samples=60):
        """Once the pattern has been seen, the stacks that follow."""
        with self.spawn(python or self.python, SCENES, *arguments) as process:
            self.wait_for_stack(process.pid, pattern)
            return self.profile("--pid", process.pid, samples=samples)

    def assertScene(self, *arguments, pattern, at_least=0.85, **options):
        self.assertMostly(self.scene(*arguments, pattern=pattern, **options), pattern, at_least)

    def test_each_frame_has_its_function_file_and_line(self):
        stacks = self.scene("plain", pattern=whole(*BAKING))
        self.assertMostly(stacks, whole(*BAKING), at_least=0.95)
        self.assertMostly(stacks, NATIVE.join(
            rf";{name} \(\S*scenes\.py:{line_of(comment)}\)"
            for name, comment in zip(BAKING, ("orders", "bakes", "kneads"))), at_least=0.5)
        self.assertLess(matching(stacks, "_PyEval_EvalFrameDefault"), 0.05 * stacks.total())

    def test_a_shared_library_is_read_as_a_program_is(self):
        program = build(self.tmp / "embedded", FIXTURES / "embedded.c", self.library,
                        f"-Wl,-rpath,{self.library.parent}")
        self.assertScene("plain", pattern=whole(*BAKING), python=program)

    def test_each_thread_has_its_own_frames(self):
        left = THREAD + NATIVE + calls("_bootstrap", "_bootstrap_inner", "run", "left", *BAKING)
        right = whole("threads", "right", *BAKING)
        with self.spawn(self.python, SCENES, "threads") as process:
            self.wait_for_stack(process.pid, left)
            self.wait_for_stack(process.pid, right)
            stacks = self.profile("--pid", process.pid, samples=100)
        self.assertMostly(stacks, f"{left}|{right}")
        self.assertNever(stacks, rf"^_start.*[;.]left |{THREAD}.*[;.]right ")

    def test_generators_are_called_by_what_resumes_them(self):
        self.assertScene("generators", pattern=whole("generators", "outer", "inner", "bake", "knead"))

    def test_coroutines_are_called_by_their_loop(self):
        self.assertScene("coroutines",
                         pattern=whole("coroutines", "run") + ".*" + calls("_run", "outer", "inner", "bake", "knead"))

    def test_c_stands_between_its_caller_and_its_callback(self):
        self.assertScene("called_from_c", pattern=whole("called_from_c") + NATIVE + ";(__)?qsort(_r)?" + NATIVE
                         + calls("compare", "bake", "knead"))

    def test_threads_that_c_starts_have_frames(self):
        self.assertScene("thread_of_c", pattern=THREAD + NATIVE + calls("visit", "bake", "knead"), at_least=0.7)

    def test_a_call_that_is_starting_or_ending_leaves_its_callers_in_place(self):
        stacks = self.scene("brief_calls", pattern=whole("brief_calls", "go_left", "left"),
                            samples=100 if IN_GUEST else 500)
        self.assertMostly(stacks, whole("brief_calls"), at_least=0.98)
        # 3.10 has two instructions at which the frames stand one call too far in.
        self.assertLess(matching(stacks, "_PyEval_EvalFrameDefault.*<module>"), 0.01 * stacks.total())
        self.assertNever(stacks, r"go_left.*\bright |go_right.*\bleft ")

    def test_a_constructor_is_one_frame(self):
        self.assertScene("objects", pattern=whole("objects", "__init__", "knead"))

    def test_names_keep_their_spelling(self):
        stacks = self.scene("spelling", pattern=whole("spelling", "pétrir", "揉む", "𐐨𐐩", "(long_){20}name", *BAKING))
        self.assertMostly(stacks, r"pétrir \(\S*<b>&\.py:1\)")

    def test_deep_stacks_are_whole_or_say_that_they_are_not(self):
        self.assertScene("recursion", 50, pattern=whole("recursion", *["descend"] * 51, *BAKING))
        self.assertScene("recursion", 900, pattern=r"^\[truncated\]" + NATIVE + calls("descend") + ".*"
                         + calls("descend", *BAKING))

    def test_a_signal_handler_is_called_by_what_it_interrupts(self):
        self.assertScene("handler", pattern=whole("handler", "<lambda>", *BAKING))

    def test_python_callers_are_known_where_native_ones_are_not(self):
        library = build(self.tmp / "trap.so", FIXTURES / "trap.c", "-shared", "-fno-omit-frame-pointer")
        self.assertScene("uncharted", library,
                         pattern=r"^\[truncated\]" + calls("<module>", "uncharted") + r";\[truncated\];trap")

    def test_code_that_is_freed_never_lends_its_name(self):
        seen = collections.Counter()
        with self.spawn(self.python, SCENES, "churn") as process:
            def is_enough():
                for stack, samples in user_stacks(self.kheatd.stacks("--for", "300ms", "--pid", process.pid)).items():
                    # The callee is in `sum`, so each frame above has been set up in full.
                    found = re.search(rf";caller_(\d) [^;]+{NATIVE};(made_(\d+)|\[unknown\])( \(([^;]+)\))?;", stack)
                    if found and found[4]:
                        number = int(found[4])
                        self.assertEqual(int(found[1]), number % 7, stack)
                        self.assertIn(found[6], (f"file_{number}:{number % 5 + 1}", f"file_{number}:0"), stack)
                    if found:
                        seen["named" if found[4] else "unknown"] += samples
                return seen["named"] >= 20 and seen["unknown"] >= 200

            wait_for(is_enough, "samples of code that was read in time, and of code that was not", interval=0)


class Processes(UserCodeTest):
    """What is the same for every runtime."""

    python = Interpreter.python

    def test_a_process_that_was_running_first_is_read(self):
        process = self.spawn(self.python, SCENES, "plain")
        self.wait_for_stack(process.pid, whole(*BAKING))
        self.wait_for_stack(process.pid, whole(*BAKING), self.daemon("--frequency", 999, pid=process.pid))

    def test_a_forked_worker_is_read(self):
        self.spawn(self.python, SCENES, "forked")
        self.wait_for_stack(None, whole("forked", *BAKING))

    def test_another_users_process_in_a_container_is_read(self):
        shutil.copy(SCENES, self.tmp)
        self.spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c",
                   f"mount -t tmpfs none /mnt && cp {self.python} {self.tmp}/scenes.py /mnt && "
                   f"exec setpriv --reuid 1234 --pdeathsig KILL /mnt/{self.python.name} /mnt/scenes.py generators")
        self.wait_for_stack(None, whole("generators"))

    def test_names_outlast_their_process_and_it_is_forgotten(self):
        shell, daemon = self.script_under_daemon(f"exec {self.python} {SCENES} plain")
        self.wait_for_stack(None, whole(*BAKING), daemon)
        self.assertEqual(daemon.counter("runtimes.processes"), 1)
        shell.stop()
        self.assertGreater(matching(user_stacks(self.past(daemon=daemon)), whole(*BAKING)), 0)
        knead = row(daemon.json("top", "--since", "10m"), "knead")
        self.assertEqual((knead["kind"], knead["file"]), ("python", str(SCENES)))

    def test_a_host_without_runtimes_has_no_maps_for_them(self):
        def maps():
            return sum(each["value_size"] > 1 << 20 for each in bpf_objects(daemon.pid, "map"))

        shell = self.spawn("sh", "-c", f"read go; exec {self.python} {SCENES} plain", stdin=subprocess.PIPE)
        daemon = self.daemon("--frequency", 999, pid=shell.pid)
        self.assertEqual(maps(), 0)
        shell.popen.stdin.close()
        self.wait_for_stack(None, whole(*BAKING), daemon)
        self.assertEqual(maps(), 1)

    def test_one_setting_turns_it_off(self):
        _, daemon = self.script_under_daemon(f"exec {self.python} {SCENES} plain", "[user_stacks]\npython = false")
        self.wait_for_stack(None, "^_start.*_PyEval_EvalFrameDefault", daemon)
        self.assertNever(self.profile(daemon=daemon, samples=200), r"\.py")
        self.assertFalse(daemon.feature("python_frames")["on"])

    def test_an_unknown_version_has_native_frames_and_a_notice(self):
        address = int(re.search(r"(\w+) \w Py_Version", run("nm", "-D", self.python).stdout)[1], 16)
        start, offset = (int(each, 16) for each in re.search(
            r"\.rodata +\w+ +(\w+) +(\w+)", run("readelf", "-SW", self.python).stdout).groups())
        code = bytearray(self.python.read_bytes())
        struct.pack_into("I", code, address - start + offset, 0x036300f0)
        future = self.tmp / "python3.99"
        future.write_bytes(code)
        future.chmod(0o755)
        _, daemon = self.script_under_daemon(f"exec {future} {SCENES} plain")
        wait_for(lambda: "CPython 3.99" in daemon.feature("python_frames").get("reason", ""), "the notice")
        stacks = self.profile(daemon=daemon, samples=100)
        self.assertMostly(stacks, "^_start.*_PyEval_EvalFrameDefault")
        self.assertNever(stacks, r"\.py")
        self.assertBound(daemon, "runtime_refused", "native frames only", "--for", "200ms")
