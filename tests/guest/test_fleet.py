"""A hot module, seen from Debian's Prometheus and Alertmanager."""

from support import ARCH, TestCase, wait_for
from support.alerting import Alertmanager, Prometheus, Webhook

KERNELS = ["6.12"]
# It needs the host's Prometheus, which a guest of another architecture does not have.
ARCHITECTURES = [ARCH]


class Fleet(TestCase):
    def test_hot_module_fires_and_resolves_in_alertmanager_by_both_routes(self):
        alertmanager = self.enterContext(Alertmanager(self.enterContext(Webhook())))
        prometheus = self.enterContext(Prometheus("127.0.0.1:9477", alertmanager))
        daemon = self.daemon(config=f"""
            [http]
            listen = 9477
            [[alert]]
            name = "burning"
            module = "burn_*"
            above = "10%"
            for = "2s"
            [[sink]]
            type = "alertmanager"
            url = "{alertmanager.url}"
        """)
        alertmanager.wait_until_ready()
        prometheus.wait_until_ready()

        def wait_for_both(status):
            for name in ["burning", "KheatHotModule"]:
                wait_for(lambda: alertmanager.notified(status, alertname=name, module="burn_a"),
                         f"{name} to be {status}", interval=0.5)
        burner = self.module("burn_a", cpu=1)
        wait_for_both("firing")
        daemon.kheat("alerts", "check", "--module", "burn_a", status=2)
        burner.unload()
        wait_for_both("resolved")

        # A module that has gone was still tested in the past, but is not now.
        quiet = daemon.kheat("alerts", "try", "--above", "150%", "--lasting", "1s", "--module", "burn_a")
        self.assertIn("nothing would have fired", " ".join(quiet.stdout.split()))
        self.assertIn("no loaded module", daemon.kheat("alerts", "check", "--module", "burn_a", status=3).stdout)
