"""frequency = "auto" on a whole host, from calm to an alert of the default rule."""

from support import TestCase, row

ARCHITECTURES = ["amd64", "arm64"]


class AutoRate(TestCase):
    def test_a_module_raises_the_rate_and_its_alert_has_finer_evidence(self):
        daemon = self.daemon(config='[sampling]\nfrequency = "auto"\n')

        def wait_for_rate(what, test):
            def rate():
                status = daemon.json("status")
                return test(status["auto_rate"]) and status
            return daemon.wait_until(rate, what, interval=2)

        calm = wait_for_rate("the calm rate", lambda rate: rate["level"] == "calm")
        self.assertEqual(calm["auto_rate"]["frequency"], 19)
        self.module("burn_a", cpu=1)

        def firing():
            return [each for each in daemon.json("alerts")["rows"] if each["module"] == "burn_a"]

        alert = daemon.wait_until(firing, "the alert", interval=1)[0]
        self.assertEqual(alert["rule"], "hot-module")
        evidence = daemon.json("alerts", "show", alert["id"])["evidence"]
        modules = daemon.json("modules", "--since", evidence["from"], "--until", evidence["to"])
        self.assertEqual(modules["highest_frequency"], 299)
        self.assertShare(row(modules, "burn_a")["charged_cores"], 1, at_least=0.4)
        self.assertLess(row(modules, "burn_a")["charged_cores"], 1.05)
        self.assertLess(modules["busy_cores"], 2.1)
        wait_for_rate("the full rate", lambda rate: rate["level"] == "full" and "burn_a" in rate["reason"])
