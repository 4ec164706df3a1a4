"""What end-to-end tests share, natively and in a guest. Uses only the standard library.

    class Spinner(TestCase):
        def test_is_named(self):
            spinner = self.workload("spin")
            daemon = self.daemon(pid=spinner.pid)
            top = daemon.json("top", "--for", "2s")
            self.assertGreater(row(top, "spin_leaf")["self"], 100)

Daemon, Process, Workload, Module and the rest are context managers, so tests that share one get
it in setUpClass: `cls.kheatd = cls.enterClassContext(Daemon())`.
"""

from .answers import folded_stacks, misnamed, names, row, was_running
from .case import TestCase
from .daemon import Daemon, kheat
from .machine import GUEST_EVENT, Machine, Module, Root, offline_cpu, sysctl
from .paths import ARCH, BUILD, GUEST_OUT, IN_GUEST, KHEAT, KHEATD, ROOT, WORKLOADS
from .process import Process, Workload, run, wait_for

__all__ = [
    "ARCH", "BUILD", "GUEST_EVENT", "GUEST_OUT", "IN_GUEST", "KHEAT", "KHEATD", "ROOT", "WORKLOADS",
    "Daemon", "Machine", "Module", "Process", "Root", "TestCase", "Workload", "folded_stacks",
    "kheat", "misnamed", "names", "offline_cpu", "row", "run", "sysctl", "wait_for", "was_running",
]
