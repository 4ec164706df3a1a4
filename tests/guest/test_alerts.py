"""Rules on a real module, in CPU time and in cycles."""

from support import TestCase, row

# Only there does a guest count cycles: one for each nanosecond.
ARCHITECTURES = ["arm64"]


def rule(name, above):
    return f'[[alert]]\nname = "{name}"\nmodule = "burn_*"\nabove = "{above}"\nfor = "3s"\n'


class OnCycles(TestCase):
    def test_rules_fire_by_their_own_units_and_resolve(self):
        daemon = self.daemon(cpu=0, config=rule("cycles", "200 Mcycles/s") + rule("time", "20%")
                             + rule("too-many-cycles", "1200 Mcycles/s"))

        def wait_for_both(state):
            def alerts():
                answer = daemon.json("alerts")
                reached = {each["rule"] for each in answer["rows"] if each["state"] == state}
                return reached >= {"cycles", "time"} and answer
            return daemon.wait_until(alerts, f"both alerts to be {state}", interval=1)

        with self.module("burn_a", cpu=1):
            alert = row(wait_for_both("firing"), rule="cycles")
            daemon.kheat("alerts", "check", "--module", "burn_a", status=2)
        self.assertEqual(alert["module"], "burn_a")
        self.assertAlmostEqual(alert["cycles_per_second"] / alert["cores"], 1e9, delta=1e8)
        self.assertIn("200 Mcycles/s", alert["condition"])
        self.assertIn("burn_a_spin", str(daemon.json("alerts", "show", alert["id"])["evidence"]))
        # No rule was blind, and one CPU never had more cycles than it can have.
        self.assertCountEqual([each["rule"] for each in wait_for_both("resolved")["rows"]], ["cycles", "time"])

        def would_fire(above):
            tried = daemon.json("alerts", "try", "--above", above, "--lasting", "3s", "--module", "burn_a")
            return [each["module"] for each in tried["rows"]]

        self.assertEqual(set(would_fire("200 Mcycles/s")), {"burn_a"})
        self.assertEqual(would_fire("1200 Mcycles/s"), [])
