"""`kheat why` on real CPUs, about this test's own processes, and on what a release recorded."""

import json

from support import ROOT, TestCase, incidents, kheat


class Why(TestCase):
    def test_a_healthy_load_is_cleared_and_a_trouble_beside_it_is_then_found(self):
        daemon = self.daemon()
        incidents.loopback_traffic(self)
        healthy = daemon.json("why", "--for", "3s")
        self.assertEqual((healthy["summary"], healthy["rows"]), ("Nothing is wrong.", []))
        self.assertEqual(healthy["processes"][0]["name"], "stream")

        culprit = incidents.seccomp(self)
        found = daemon.wait_until(lambda: daemon.json("why", "--for", "2s")["rows"], "a finding")[0]
        self.assertEqual((found["id"], found["processes"][0]["name"]), ("seccomp", culprit))
        # Not quite nothing: kheatd's own parsers run under a filter.
        self.assertLess(found["usual_cores"], 0.05)
        self.assertIn(f"{culprit} began to use the CPU", [change["what"] for change in found["changes"]])

    def test_a_released_recording_is_judged_by_its_stacks(self):
        why = json.loads(kheat("why", "--json", "--file", ROOT / "tests/fixtures/released/0.1.0/scene.kheat").stdout)
        self.assertRegex(why["notices"][0], "Too brief to be a finding: hot-module (burn_a|timer_burn)")
        self.assertIn("only its stacks", why["notices"][1])
        self.assertIn("[page fault]", [each["name"] for each in why["syscalls"]])
