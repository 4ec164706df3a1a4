"""Files are parsed without privilege, or not at all, and kheat then says why."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

from support import BUILD, KHEAT, KHEATD, ROOT, TestCase, row, run, wait_for
from support.paths import KHEAT_HELPER
from support.usage import children
from support.user_code import build


def without(capabilities):
    return ["setpriv", f"--bounding-set={capabilities}", f"--inh-caps={capabilities}"]


class HelperTest(TestCase):
    def start_busy_program(self, **options):
        """Returns a daemon that records it."""
        self.program = self.spawn(build(self.tmp / "named", "named.c"))
        return self.daemon("--frequency", 999, pid=self.program.pid, **options)

    def wait_for_names(self, daemon):
        wait_for(lambda: "hot" in self.functions(daemon), "a name")

    def functions(self, daemon):
        rows = daemon.json("top", "--for", "1s")["rows"]
        return [each["name"] for each in rows if each["module"] == "named"]

    def record(self):
        daemon = self.start_busy_program()
        self.wait_for_names(daemon)
        daemon.kheat("record", "--for", "1s", "--output", self.tmp / "named.kheat")
        return self.tmp / "named.kheat"

    def assert_status_explains(self, daemon, reason, fix):
        wait_for(lambda: not daemon.feature("user_names")["on"], "user_names to be off")
        status = daemon.json("status")
        feature = row({"rows": status["features"]}, "user_names")
        self.assertIn(reason, feature["reason"])
        self.assertIn(fix, feature["fix"])
        [problem] = status["problems"]
        self.assertIn(reason, problem)
        self.assertIn(fix, problem)


class Privilege(HelperTest):
    FIX = "CAP_SETUID and CAP_SETGID"

    def test_root_that_cannot_change_user_parses_nothing_and_does_not_keep_trying(self):
        for missing in ("-setuid", "-setgid"):
            with self.subTest(missing):
                daemon = self.start_busy_program(prefix=without(missing))
                self.assert_status_explains(daemon, "cannot change user", self.FIX)
                functions = wait_for(lambda: self.functions(daemon), "samples in the program")
                self.assertNotIn("hot", functions)
                requests = daemon.counter("user_files.requests")
                time.sleep(2)
                self.assertEqual(daemon.counter("user_files.requests"), requests)
                self.assertEqual(daemon.counter("user_files.parsed"), 0)
                self.assertEqual(daemon.counter("user_files.child_replaced"), 0)
                self.program.close()

    def test_annotate_says_that_root_cannot_change_user(self):
        done = run(*without("-setuid,-setgid"), KHEAT, "--file", self.record(), "annotate", "hot")
        said = " ".join(done.stdout.split())
        self.assertIn("cannot change user", said)
        self.assertIn(self.FIX, said)

    def test_the_capabilities_of_the_unit_give_names(self):
        unit = (ROOT / "systemd/kheatd.service.in").read_text()
        lines = re.findall(r"^CapabilityBoundingSet=(.*)", unit, re.M)
        kept = "".join(f",+{name.lower()}" for name in re.findall(r"CAP_(\w+)", " ".join(lines)))
        daemon = self.start_busy_program(
            prefix=["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}"])
        self.wait_for_names(daemon)
        self.assertTrue(daemon.feature("user_names")["on"])


class OwnProgram(HelperTest):
    FIX = "kheat again, and restart kheatd"

    def test_kheatd_holds_no_parser(self):
        # libelf is not among them, since libbpf reads kheatd's own BPF programs with it.
        parsers = ["kheat::user::ElfFile::", "kheat::code::Disassembler::", "kheat::user::unpack",
                   "kheat::user::parse_perf_map", "kheat::run_in_sandbox", "cplus_demangle",
                   " dwarf_", " dwfl_"]
        in_helper, in_daemon = (run("nm", "--demangle", program).stdout
                                for program in (KHEAT_HELPER, KHEATD))
        self.assertEqual([name for name in parsers if name not in in_helper], [])
        self.assertEqual([name for name in parsers if name in in_daemon], [])
        self.assertNotRegex(run("ldd", KHEATD).stdout, "libdw|libcapstone|libseccomp|libcurl")
        self.assertNotRegex(run("ldd", KHEAT_HELPER).stdout, "libcapstone|libcurl")

    def test_status_and_annotate_say_that_the_helper_is_missing(self):
        recording = self.record()
        client, alone = (shutil.copy(program, self.tmp) for program in (KHEAT, KHEATD))
        daemon = self.daemon(pid=self.program.pid, program=alone)
        self.assert_status_explains(daemon, "cannot find kheat-helper", self.FIX)
        said = " ".join(run(client, "--file", recording, "annotate", "hot").stdout.split())
        self.assertIn("cannot find kheat-helper", said)
        self.assertIn(self.FIX, said)

    def test_an_installed_daemon_keeps_its_own_helper_through_an_upgrade(self):
        run("cmake", "--install", BUILD, "--prefix", self.tmp)
        daemon = self.start_busy_program(program=self.tmp / "bin/kheatd")
        self.wait_for_names(daemon)
        installed = self.tmp / "libexec/kheat/kheat-helper"
        installed.unlink()
        shutil.copy("/bin/false", installed)
        [helper] = children(daemon.pid)
        os.kill(helper, signal.SIGKILL)
        [successor] = wait_for(lambda: set(children(daemon.pid)) - {helper}, "a new helper")
        wait_for(lambda: Path(f"/proc/{successor}/comm").read_text() == "kheatd-files\n", "its name")
        self.assertTrue(daemon.json("annotate", "hot")["versions"][0]["has_code"])
