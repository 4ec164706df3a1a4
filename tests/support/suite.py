"""Finds tests, runs them and reports. Only a test that passes counts as passed: a skip fails.

Inside a guest: python3 -m support.suite REPORT TEST..., which lists in REPORT those that passed.
"""

import importlib
import signal
import sys
import time
import unittest
from pathlib import Path

from .case import TestCase
from .process import Process

LOG_LINES = 40


def find_tests(folder, selections):
    """The tests named by FILE[.CLASS[.METHOD]] or a file's path; by default all in the folder."""
    sys.path.insert(0, str(folder))
    selections = selections or sorted(folder.glob("test_*.py"))
    return _load(Path(each).name.removesuffix(".py") for each in selections)


def _load(names):
    loader = unittest.TestLoader()
    tests = []
    for name in names:
        # The loader would turn a file that does not import into a test of its own.
        importlib.import_module(name.partition(".")[0])
        tests += _flatten(loader.loadTestsFromName(name))
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    return tests


def _flatten(suite):
    for each in suite:
        yield from _flatten(each) if isinstance(each, unittest.TestSuite) else [each]


def _time_is_up(*_):
    raise AssertionError("the test ran past its time_limit")


class _Result(unittest.TestResult):
    """Prints as it goes. A test's time includes the setUpClass that came before it."""

    def __init__(self, on_pass):
        super().__init__()
        self._on_pass = on_pass
        self._since = time.monotonic()
        self._passed = False

    def startTest(self, test):
        super().startTest(test)
        self._passed = False
        signal.alarm(getattr(test, "time_limit", TestCase.time_limit))

    def stopTest(self, test):
        signal.alarm(0)
        now = time.monotonic()
        print(f"{'ok' if self._passed else 'FAIL':4} {now - self._since:5.1f} s  {test.id()}",
              flush=True)
        self._since = now
        if self._passed:
            self._on_pass(test.id())

    def addSuccess(self, test):
        self._passed = True

    def addFailure(self, test, err):
        super().addFailure(test, err)
        print(f"---- {test}\n{self.failures[-1][1]}", flush=True)
        for process in Process.unclosed:
            if lines := process.log().splitlines()[-LOG_LINES:]:
                state = "running" if process.running() else f"exited with {process.popen.returncode}"
                print(f"---- log of {process.command[0]} ({state})", *lines, sep="\n", flush=True)

    addError = addFailure

    def addSubTest(self, test, subtest, err):
        if err:
            self.addFailure(subtest, err)

    def addSkip(self, test, reason):
        print(f"---- {test}\nskipped, which counts as failing: {reason}", flush=True)


def run_tests(tests, on_pass):
    """Calls `on_pass` with the id of each test that passes. Returns whether nothing failed."""
    signal.signal(signal.SIGALRM, _time_is_up)
    # Children are in sessions of their own, so they need killing however the run ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Children would inherit what nohup and a shell's & ignore, but not a handler that does nothing.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    result = _Result(on_pass)
    try:
        unittest.TestSuite(tests).run(result)
    finally:
        for process in list(Process.unclosed):
            Process.close(process)
    return result.wasSuccessful()


class Tally:
    def __init__(self):
        self.passed = 0
        self.failed = []

    def add(self, name, passed):
        if passed:
            self.passed += 1
        else:
            self.failed.append(name)

    def close(self):
        """Prints the summary and returns an exit status. Running nothing is a failure."""
        for name in self.failed:
            print(f"failed: {name}")
        print(f"{self.passed} passed, {len(self.failed)} failed")
        return 0 if self.passed and not self.failed else 1


def run_and_tally(tests):
    """Runs the tests in this process, prints the summary and returns an exit status."""
    passed = []
    clean = run_tests(tests, passed.append)
    tally = Tally()
    for test in tests:
        tally.add(test.id(), test.id() in passed)
    if not clean and not tally.failed:
        tally.add("clean-up", False)
    return tally.close()


if __name__ == "__main__":
    with open(sys.argv[1], "w") as report:
        clean = run_tests(_load(sys.argv[2:]), lambda test: print(test, file=report, flush=True))
    sys.exit(0 if clean else 1)
