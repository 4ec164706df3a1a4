"""Native code of versions that Debian 12 lacks. For the matrix: `./dev test native --from tests/native/versions`."""

from support import run
from support.conda import conda_prefix
from support.go_code import CgoTests
from support.user_code import UserCodeTest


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
