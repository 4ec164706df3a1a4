"""Native code of versions that Debian 12 lacks. For the matrix: `./dev test native --from tests/native/versions`."""

from support import ROOT, run, wait_for
from support.conda import conda_prefix
from support.go_code import CgoTests
from support.user_code import UserCodeTest, matching


class Go126(CgoTests, UserCodeTest):
    """From this version on, Go's table does not say where its code starts."""

    flags = "-s -w"

    @classmethod
    def setUpClass(cls):
        cls.go = conda_prefix("go-nocgo=1.26") / "bin/go"
        super().setUpClass()


class Go126PositionIndependent(Go126):
    mode = "pie"


class Trampolines(UserCodeTest):
    """`python -X perf` calls each function through generated code that sets no frame pointer."""

    config = "[user_stacks]\npython = false\n"

    def test_each_python_function_stands_among_the_c_frames(self):
        script = "def knead():\n for i in range(10**6): pass\ndef bake():\n while True: knead()\nbake()"
        process = self.spawn(conda_prefix("python=3.12") / "bin/python3", "-X", "perf", "-c", script)
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
        self.wait_for_stack(process.pid, ";py::knead:")
        self.assertMostly(self.profile("--pid", process.pid), "^_start;.*;py::<module>:.*;py::bake:.*;py::knead:", 0.95)


class JavaWithPerfMap(UserCodeTest):
    """HotSpot's compiled code sets no frame pointer, and rbp still leads to the C++ that called Java."""

    config = "[user_stacks]\njava = false\n"

    def test_the_answer_gives_the_switch_and_no_caller_is_skipped(self):
        tools = conda_prefix("openjdk=21") / "lib/jvm/bin"
        process = self.spawn(tools / "java", "-Xbatch", "-XX:CompileCommand=dontinline,Grind::*",
                             ROOT / "tests/fixtures/runtimes/java/Grind.java", 1000)
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
        wait_for(lambda: "jit_java" in [each["name"] for each in self.kheatd.json("top", "--for", "200ms")["bounds"]],
                 "the advice", interval=0)

        def has_callers():
            run(tools / "jcmd", process.pid, "Compiler.perfmap")
            stacks = self.profile("--pid", process.pid, samples=200)
            self.assertNever(stacks, r"^(?!\[truncated\]).*(call_helper|StubRoutines[^;]*);long Grind.(feed|mill)")
            return matching(stacks, r"Grind.shift[^;]*;long Grind.feed[^;]*;long Grind.mill") > 0.7 * stacks.total()

        wait_for(has_callers, "compiled callers", interval=0)
