"""The Debian package under real systemd, with Debian's own sysctls."""

import json
import os
import re
import shutil
import signal
import socket
from pathlib import Path

from support import ARCH, WORKLOADS, Machine, Module, TestCase, row, run, wait_for, was_running
from support.alerting import Webhook, fetch
from support.machine import offline_cpu
from support.otlp import OtlpReceiver, loopback_certificate, otlp_push
from support.packages import CONFIG, DEB, ask, dpkg, prepare_for_services, unit
from support.web import Web

MACHINE = Machine(systemd=True)
KERNELS = ["6.1"]
# dpkg and its helpers come from the host.
ARCHITECTURES = [ARCH]

DROP_IN = Path("/run/systemd/system/kheatd.service.d/test.conf")


def listening(config):
    return config.replace("[http]\n", "[http]\nlisten = 9477\n")


def as_nobody(groups, *command, **options):
    return run("setpriv", "--reuid=65534", "--regid=65534", groups, *command, **options)


class Package(TestCase):
    def setUp(self):
        prepare_for_services()
        self.addCleanup(dpkg, "--purge", "kheat")
        # The limit on starts is reached sooner.
        DROP_IN.parent.mkdir(parents=True)
        self.addCleanup(shutil.rmtree, DROP_IN.parent)
        DROP_IN.write_text("[Unit]\nStartLimitBurst=5\n")
        self.hook = self.enterContext(Webhook())
        self.assertTrue(DEB.exists(), "only ./dev on Debian 12 builds the package")

    def test_from_installation_to_removal(self):
        self.assertEqual(Path("/proc/sys/kernel/perf_event_paranoid").read_text(), "3\n")
        dpkg("--install", DEB)
        self.assertEqual((unit("ActiveState"), unit("UnitFileState")), ("active", "enabled"))
        self.assertIn("libiberty", Path("/usr/share/doc/kheat/copyright").read_text())
        self.assertRegex(run("zcat", "/usr/share/doc/kheat/changelog.gz").stdout, r"^kheat \(")
        self.started = unit("WatchdogTimestampMonotonic")
        for step in [self.hot_module_is_reported_with_no_configuration, self.hardening_blinds_nothing,
                     self.traces_attach_in_the_sandbox, self.only_the_group_is_answered,
                     self.web_asks_as_nobody, self.watchdog_is_fed,
                     self.push_works_in_the_sandbox, self.reload_takes_good_files_only, self.socket_comes_back,
                     self.upgrade_keeps_everything, self.only_a_lasting_failure_ends_as_failed,
                     self.removal_stops_it]:
            with self.subTest(step.__name__):
                step()

    def hot_module_is_reported_with_no_configuration(self):
        burner = self.module("via_core", cpu=1)

        def entries():
            return run("journalctl", "--output=json", "KHEAT_MODULE=via_core").stdout
        entry = json.loads(wait_for(entries, "the alert in the journal", interval=2))
        self.assertEqual((entry["KHEAT_STATE"], entry["_SYSTEMD_UNIT"]), ("firing", "kheatd.service"))
        self.alert = ask("alerts", "show", entry["KHEAT_ALERT_ID"])
        self.assertEqual(self.alert["evidence"]["core_work"][0]["via"], "via_core_checksum")
        burner.unload()

    def hardening_blinds_nothing(self):
        with offline_cpu(1):
            wait_for(lambda: "cpu_offline" in str(ask("events")), "the CPU to leave")
        spinner = self.workload("spin", cpu=1)
        wait_for(lambda: was_running(ask("top", "--pid", spinner.pid, "--cpu", 1), "spin_leaf"), "user names")
        spinner.close()
        self.assertTrue(ask("annotate", "spin_leaf", "--since", "5m")["rows"])
        with self.spawn("setpriv", "--reuid", 1234, "python3", "-S", "-c", "def knead():\n  while True: pass\nknead()") as python:
            wait_for(lambda: was_running(ask("top", "--pid", python.pid), "knead"), "another user's Python")
        status = ask("status")
        # A busy host can keep the emulated collector from draining in time.
        self.assertEqual([each for each in status["problems"] if "samples were lost" not in each], [])
        self.assertLessEqual({each["name"] for each in status["features"] if not each["on"]}, {"cycles", "http"})

    def traces_attach_in_the_sandbox(self):
        self.assertTrue(ask("latency", "--all", "--", "sleep", "0.5")["rows"])
        self.assertGreater(ask("locks", "--", "true")["tracing"]["seconds"], 0)
        # rmmod gets its way, although the tracepoint pins the module.
        with Module("dropper"):
            dropped = ask("modules", "-e", "dropper:dropper_dropped", "--", "sh", "-ec",
                          "echo 30 >/proc/dropper; rmmod dropper; touch /tmp/removed")
        self.assertEqual((row(dropped, "dropper")["self_count"], Path("/tmp/removed").exists()), (30, True))
        if ARCH == "amd64":
            with Module("kvm_amd"):
                exits = ask("kvm", "--", WORKLOADS / "tiny_vm", 50)
            self.assertEqual(row(exits, reason="cpuid")["count"], 200)

    def only_the_group_is_answered(self):
        as_nobody("--groups=kheat", "/usr/bin/kheat", "status")
        refusal = as_nobody("--clear-groups", "/usr/bin/kheat", "status", status=1).stderr
        self.assertRegex(refusal, "(usermod|adduser).* kheat")

    def web_asks_as_nobody(self):
        private = shutil.copy(WORKLOADS / "spin", "/tmp/private")
        os.chmod(private, 0o700)
        with self.spawn(private) as spinner:
            wait_for(lambda: was_running(ask("top", "--pid", spinner.pid), "spin_leaf"), "user names")
        self.assertTrue(ask("annotate", "private:spin_leaf", "--since", "5m")["versions"][0]["has_code"])
        with Web(program="/usr/bin/kheat") as web:
            self.assertIn('"via_core"', fetch(web.address.replace("/?", "/timeline?"))[1])
            code = json.loads(fetch(web.address.replace("/?", "/code?function=private:spin_leaf&"))[1])
        self.assertRegex(code["listings"][0]["note"], "permission|may not|cannot be read")

    def push_works_in_the_sandbox(self):
        certificate, shipped = loopback_certificate(self.tmp), CONFIG.read_text()
        token = CONFIG.with_name("push.token")
        token.touch(0o600)
        token.write_text("s3cret")
        with OtlpReceiver(certificate) as receiver, self.workload("spin"):
            CONFIG.write_text(shipped + otlp_push(receiver.url, f'ca_file = "{certificate[0]}"\ntoken_file = "{token}"'))
            run("systemctl", "reload", "kheatd")
            wait_for(lambda: any("spin_leaf" in each.stack for each in receiver.samples), "a profile")
            self.assertEqual(receiver.requests[0][1]["Authorization"], "Bearer s3cret")
            self.assertTrue(Path("/var/lib/kheat/push-1.queue").exists())
            CONFIG.write_text(shipped)
            run("systemctl", "reload", "kheatd")
        token.unlink()

    def reload_takes_good_files_only(self):
        pid, shipped = unit("MainPID"), CONFIG.read_text()
        CONFIG.write_text(shipped + "abve = 3\n")
        run("systemctl", "reload", "kheatd", status=1)
        self.assertIn("next restart will fail", str(ask("status")["problems"]))
        with socket.create_server(("127.0.0.1", 9477)):
            CONFIG.write_text(listening(shipped))
            run("systemctl", "reload", "kheatd", status=1)
        self.assertIn("already in use", str(ask("status")["problems"]))
        self.assertEqual(unit("ActiveState"), "active")
        self.edited = shipped + ('[[sink]]\ntype = "command"\ncommand = ["tee", "/tmp/alert"]\n'
                                 '[[sink]]\ntype = "webhook"\nurl = "%s"\n' % self.hook.url)
        CONFIG.write_text(self.edited)
        run("systemctl", "reload", "kheatd")
        self.assertNotIn("configuration", str(ask("status")["problems"]))
        wait_for(lambda: len(ask("alerts", "test")["rows"]) == 3, "the new sinks")
        self.assertEqual(os.stat("/tmp/alert").st_uid, 65534)
        self.assertEqual(unit("MainPID"), pid)

    def watchdog_is_fed(self):
        wait_for(lambda: unit("WatchdogTimestampMonotonic") != self.started, "the watchdog", interval=1)

    def socket_comes_back(self):
        def group_is_answered():
            return as_nobody("--groups=kheat", "/usr/bin/kheat", "status", status=None).returncode == 0
        pid = unit("MainPID")
        os.unlink("/run/kheat/kheat.sock")
        wait_for(group_is_answered, "the socket", interval=1)
        self.assertEqual(unit("MainPID"), pid)
        shutil.rmtree("/run/kheat")
        wait_for(group_is_answered, "the socket and its folder", interval=1)

    def only_a_lasting_failure_ends_as_failed(self):
        shipped = Path(unit("FragmentPath")).read_text()
        starts = int(re.search(r"^StartLimitBurst=(\d+)", shipped, re.M)[1])
        self.assertEqual(unit("StartLimitIntervalUSec"), "30min")
        self.assertLess(starts * (90 + 2), 30 * 60, "starts that time out would never reach the limit")
        with socket.create_server(("127.0.0.1", 9477)):
            CONFIG.write_text(listening(self.edited))
            os.kill(int(unit("MainPID")), signal.SIGKILL)
            wait_for(lambda: unit("ActiveState") == "failed", "systemd to give up", interval=2)
        self.assertGreater(int(unit("NRestarts")), 1)
        CONFIG.write_text(self.edited)
        run("systemctl", "reset-failed", "kheatd")
        run("systemctl", "start", "kheatd")

    def upgrade_keeps_everything(self):
        pid = unit("MainPID")
        dpkg("--install", DEB)
        self.assertNotIn(unit("MainPID"), [pid, "0"])
        self.assertEqual(CONFIG.read_text(), self.edited)
        self.assertGreater(row(ask("modules", "--since", "1h"), "via_core")["charged"], 0)
        self.assertEqual(ask("alerts", "show", self.alert["id"])["evidence"], self.alert["evidence"])

    def removal_stops_it(self):
        dpkg("--remove", "kheat")
        self.assertEqual(unit("ActiveState"), "inactive")
        self.assertTrue(CONFIG.exists())
        self.assertTrue(any(Path("/var/lib/kheat").iterdir()))
