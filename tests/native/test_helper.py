"""Files are parsed without privilege, or not at all, and kheat then says why."""

import re
import time

from support import KHEAT, ROOT, TestCase, row, run, wait_for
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
