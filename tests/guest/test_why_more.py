"""The other incidents that a guest can stage, and loads that are busy but healthy."""

import os
import re
import shutil
from pathlib import Path
from unittest import mock

from support import ROOT, incidents, run

from test_why import WhyCase

MATRIX_ONLY = True
ARCHITECTURES = ["amd64"]


class MoreIncidents(WhyCase):
    def test_compaction(self):
        self.assertLeads("compaction", incidents.compaction)

    def test_page_faults(self):
        self.assertLeads("page-faults", incidents.page_faults)

    def test_tlb_shootdowns(self):
        self.assertLeads("tlb-shootdowns", incidents.tlb_shootdowns)

    def test_context_switches(self):
        self.assertLeads("context-switches", incidents.context_switches)

    def test_audit(self):
        self.assertLeads("audit", incidents.audit)

    def test_firewall_rules(self):
        self.assertLeads("firewall-rules", incidents.firewall_rules)

    def test_conntrack(self):
        self.assertLeads("conntrack", incidents.conntrack)

    def test_costly_tracer(self):
        self.assertLeads("costly-tracer", incidents.costly_tracer)

    def test_hot_module(self):
        self.assertEqual(self.assertLeads("hot-module", incidents.hot_module)["module"], "burn_a")

    def test_other_kernel_work_gets_its_subsystem_and_system_call(self):
        found = self.assertLeads("kernel-time", incidents.kernel_time)
        self.assertEqual(found["syscalls"][0]["name"], "read")
        self.assertIn(found["subsystem"], ("drivers", "crypto"))


def keep_in_ram(*programs, files=""):
    """Moves programs, their libraries and the files that a text names from the host's /usr to the layer above it.

    To open a file of the host's, a guest's kernel waits for QEMU. On a busy host that is heavy kernel work.
    """
    for program in map(shutil.which, programs):
        files += f" {program} {run('ldd', program).stdout}"
    for path in map(Path, re.findall(r"/(?:usr|lib|bin)\S+", files)):
        while True:
            os.utime(path, follow_symlinks=False)
            if not path.is_symlink():
                break
            path = path.parent / path.readlink()


class Healthy(WhyCase):
    def setUp(self):
        super().setUp()
        # Every program would open its locale's files, which are the host's too.
        self.enterContext(mock.patch.dict(os.environ, LC_ALL="C"))

    def assertNothingWrong(self, stage):
        worker = stage(self)
        self.kheatd.wait_until(lambda: self.kheatd.json("top", "--for", "1s", "--comm", worker)["matched"] > 10,
                               "the load to run")
        why = self.kheatd.json("why", "--for", "10s")
        self.assertEqual(why["rows"], [])
        self.assertEqual(why["summary"], "Nothing is wrong.")
        self.assertIn(worker, [each["name"] for each in why["processes"]])

    def test_compile(self):
        sources = [each for each in (ROOT / "tests/workloads").glob("*.c") if ".bpf." not in each.name]
        keep_in_ram("xargs", "gcc", "as", run("gcc", "-print-prog-name=cc1").stdout.strip(),
                    files=run("gcc", "-D_GNU_SOURCE", "-O2", "-M", "-MG", *sources, timeout=280).stdout)
        self.assertNothingWrong(incidents.compile_job)

    def test_pgbench(self):
        self.assertNothingWrong(incidents.pgbench)

    def test_file_copy(self):
        keep_in_ram("cp", "sync")
        self.assertNothingWrong(incidents.file_copy)

    def test_loopback_traffic(self):
        self.assertNothingWrong(incidents.loopback_traffic)
