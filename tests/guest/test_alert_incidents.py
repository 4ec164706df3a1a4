"""The default rules on each harmful finding, on layers of real modules, and on a cause that changes."""

import time
from datetime import datetime

from support import TestCase, incidents, row, run, wait_for

from test_alert_findings import firing

MATRIX_ONLY = True
ARCHITECTURES = ["amd64"]


class HarmfulFindings(TestCase):
    def assertAlerts(self, finding, stage):
        daemon = self.daemon()
        daemon.kheat("top", "--for", "4s")
        culprit = stage(self)
        staged = time.time()
        alert = firing(daemon, finding)
        print(f"{finding}: {alert['cores']:.0%}, fired after",
              f"{datetime.fromisoformat(alert['fired']).timestamp() - staged:.0f} s", flush=True)
        self.assertIn(culprit, str(daemon.json("alerts", "show", alert["id"])["evidence"]["processes"]))
        daemon.kheat("alerts", "check", status=2)
        return daemon

    def test_compaction(self):
        self.assertAlerts("compaction", incidents.compaction)

    def test_fork_storm_also_breaks_a_rule_on_each_other_kind_of_subject(self):
        daemon = self.assertAlerts("fork-storm", incidents.fork_storm)
        daemon.kheat("alerts", "check", "--finding", "reclaim")
        alert = firing(daemon, "fork-storm", latest=bool)
        self.assertRegex(daemon.kheat("alerts", "show", alert["id"]).stdout, r"(?s)== Now.*true.*== At firing")
        for option, pattern, kind in [("--module", "vmlinux", "vmlinux"), ("--subsystem", "process", "subsystem"),
                                      ("--function", "do_exit", "function"), ("--cgroup", "/", "cgroup")]:
            row(daemon.json("alerts", "try", "--above", "2%", option, pattern), kind=kind)

    def test_lock_contention(self):
        self.assertAlerts("lock-contention", incidents.lock_contention)

    def test_reclaim(self):
        self.assertAlerts("reclaim", incidents.reclaim)

    def test_seccomp(self):
        self.assertAlerts("seccomp", incidents.seccomp)

    def test_slow_clocksource(self):
        self.assertAlerts("slow-clocksource", incidents.slow_clocksource)


class Modules(TestCase):
    def test_file_system_over_encryption_is_one_incident_and_a_stranger_is_not_in_it(self):
        self.module("brd", rd_nr=1, rd_size=200 << 10)
        self.module("dm_crypt")
        run("dmsetup", "create", "--noudevsync", "vault", "--table",
            f"0 {200 << 11} crypt aes-xts-plain64 {'12' * 16}{'34' * 16} 0 /dev/ram0 0")
        self.addCleanup(wait_for, lambda: run("dmsetup", "remove", "--noudevsync", "vault",
                                              status=None).returncode == 0, "the device to be free")
        run("mkfs.ext4", "-q", "/dev/dm-0")
        run("mount", "/dev/dm-0", self.tmp)
        self.addCleanup(wait_for, lambda: run("umount", self.tmp, status=None).returncode == 0, "the disk to be free")
        daemon = self.daemon(config='[sampling]\nfrequency = 499\n[[alert]]\nname = "hot"\nabove = "1%"\n')
        self.spawn("sh", "-c", "while :; do dd if=/dev/zero of=file bs=16k count=2000 conv=fsync; done", cwd=self.tmp)
        self.module("timer_burn")

        firing(daemon, "ext4", related=lambda related: "module dm_crypt" in related and "aes" in str(related))
        self.assertEqual(firing(daemon, "dm_crypt")["incident"], firing(daemon, "ext4")["incident"])
        self.assertEqual(firing(daemon, "timer_burn")["related"], [])
        self.assertRegex(daemon.kheat("alerts").stdout, r"firing +\+ ")

    def test_cause_moves_from_the_loader_of_firewall_rules_to_the_traffic(self):
        rules = self.tmp / "rules"
        rules.write_text("add table ip loaded\nflush table ip loaded\ntable ip loaded { chain unused {\n"
                         + "".join(f"ip daddr 10.1.{n // 256}.{n % 256} drop\n" for n in range(2000)) + "}\n}\n")
        self.addCleanup(run, "nft", "flush", "ruleset")
        daemon = self.daemon(config='[[alert]]\nname = "hot"\nmodule = "nf_tables"\nabove = "3%"\n')
        loader = self.spawn("sh", "-c", f"while :; do nft -f {rules}; done")
        firing(daemon, "nf_tables")
        sender = incidents.firewall_rules(self)
        loader.close()
        alert = firing(daemon, "nf_tables", latest=lambda latest: latest and sender in latest["cause"])
        self.assertIn("process nft", alert["at_firing"]["cause"])
