"""The base of every end-to-end test."""

import functools
import tempfile
import unittest
from pathlib import Path

from .answers import row
from .daemon import Daemon
from .machine import PREEMPT_RT, Module, sysctl
from .process import Process, Workload


class TestCase(unittest.TestCase):
    """Whatever these methods start or change is undone when the test ends, last first."""

    # Seconds after which a test is taken to hang, and fails.
    time_limit = 300

    @functools.cached_property
    def tmp(self):
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="kheat-test-")))

    def daemon(self, *arguments, **options):
        return self.enterContext(Daemon(*arguments, **options))

    def spawn(self, *command, **options):
        return self.enterContext(Process(*command, **options))

    def workload(self, name, *arguments, **options):
        return self.enterContext(Workload(name, *arguments, **options))

    def module(self, name, **parameters):
        return self.enterContext(Module(name, **parameters))

    def sysctl(self, name, value):
        self.enterContext(sysctl(name, value))

    def assertFillsKernelThreads(self, modules, name):
        """By a `modules` answer. Interrupts are left aside: in a slow guest the tick takes a third of a CPU.

        On PREEMPT_RT their handlers are threads, and the switch to each is the core kernel's work in the module's thread.
        """
        self.assertShare(row(modules, name)["contexts"].get("kthread", 0),
                         sum(each["contexts"].get("kthread", 0) for each in modules["rows"]),
                         at_least=0.5 if PREEMPT_RT else 0.8)

    def assertShare(self, part, whole, at_least=0.0, at_most=1.0):
        self.assertGreater(whole, 0, "there are no samples")
        self.assertTrue(at_least <= part / whole <= at_most,
                        f"{part} of {whole} is not a share of {at_least} to {at_most}")

    def assertAccounted(self, top):
        """Every sample behind an unfiltered, unlimited `top` is in a row, idle or lost."""
        stored = sum(each["self"] for each in top["rows"])
        self.assertGreater(top["samples"], 0)
        self.assertEqual(stored + top["idle"] + top["lost"], top["samples"])
