"""With no configuration, trouble in the core kernel raises an alert that leads to `kheat why`."""

import shlex

from support import TestCase, incidents, row

ARCHITECTURES = ["amd64"]


def firing(daemon, name, **wanted):
    """Waits for the alert on this subject, with values that pass the tests in `wanted`."""
    def found():
        return next((alert for alert in daemon.json("alerts")["rows"]
                     if (alert["module"], alert["state"]) == (name, "firing")
                     and all(test(alert.get(key)) for key, test in wanted.items())), None)
    return daemon.wait_until(found, f"an alert on {name}", interval=1)


class DefaultRules(TestCase):
    def test_fork_storm_alerts_and_is_followed(self):
        daemon = self.daemon()
        incidents.fork_storm(self)
        alert = firing(daemon, "fork-storm", latest=bool)
        self.assertEqual((alert["rule"], alert["kind"]), ("harmful-finding", "finding"))
        self.assertGreater(alert["latest"]["time"], alert["at_firing"]["time"])
        self.assertRegex(alert["latest"]["cause"], "process (true|bash)")
        self.assertIn("a fork storm takes", daemon.kheat("alerts", "check", status=2).stdout)
        row(daemon.json(*shlex.split(alert["command"])[1:]), id="fork-storm")
