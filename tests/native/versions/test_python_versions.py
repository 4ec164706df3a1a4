"""Python's tests on each version that Debian 12 lacks. For the matrix: `./dev test native --from tests/native/versions`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import test_python
from support import run, wait_for
from support.conda import conda_prefix
from support.user_code import UserCodeTest


def of_version(version):
    class Version(test_python.Interpreter):
        @classmethod
        def setUpClass(cls):
            package = "python-freethreading" if version.endswith("t") else "python"
            prefix = conda_prefix(f"{package}={version.removesuffix('t')}")
            cls.python = prefix / f"bin/python{version}"
            cls.library = prefix / f"lib/libpython{version}.so.1.0"
            super().setUpClass()

    Version.__name__ = Version.__qualname__ = "Python" + version.replace(".", "")
    return Version


Python39, Python310, Python312, Python313, Python313t, Python314, Python314t = map(
    of_version, ["3.9", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t"])


class PerfTrampolines(UserCodeTest):
    def test_a_function_is_one_frame(self):
        process = self.spawn(conda_prefix("python=3.12") / "bin/python3", "-X", "perf", test_python.SCENES, "plain")
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
        pattern = "(?!.*(py::|unknown))" + test_python.whole(*test_python.BAKING)
        self.wait_for_stack(process.pid, pattern)
        self.assertMostly(self.profile("--pid", process.pid), pattern)


class Unknown(UserCodeTest):
    def test_older_and_newer_versions_are_refused(self):
        for version, words in ("3.8", "CPython before 3.9"), ("3.15", "CPython 3.15"):
            python = conda_prefix(f"python={version}") / "bin/python3"
            with self.subTest(version), self.spawn(python, test_python.SCENES, "plain") as process:
                wait_for(lambda: words in self.kheatd.feature("python_frames").get("reason", ""), "the notice")
                stacks = self.profile("--pid", process.pid)
                self.assertMostly(stacks, "^_start.*_PyEval_EvalFrameDefault")
                self.assertNever(stacks, r"\.py")
