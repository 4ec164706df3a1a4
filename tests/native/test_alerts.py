"""Alerts and their sinks. What runs hot here is a BPF program that the test's own child runs."""

import json
import socket

from support import KHEAT, TestCase, kheat, row, run, wait_for
from support.alerting import Webhook, command_sink, fetch, http_url, webhook_sink
from support.terminal import Terminal

# At this rate an alert on so small a cost soon has enough samples to resolve.
RULE = """
[sampling]
frequency = 999
[[alert]]
name = "hot"
module = "bpf:hot_*"
above = "3%"
for = "2s"
"""


class Life(TestCase):
    def test_alert_fires_once_survives_a_restart_and_resolves(self):
        hook = self.enterContext(Webhook())
        hook.status = 503
        hung = command_sink("sleep", 1000, extra='timeout = "5m"')
        config = RULE + hung + webhook_sink(hook.url) + "[http]\nlisten = 0\n"
        daemon = self.daemon(config=config, state_dir=self.tmp)
        self.assertIn("OK", daemon.kheat("alerts", "check").stdout)
        fired = 'kheat_alerts_fired_total{rule="hot",severity="warning"} %d\n'
        self.assertIn(fired % 0, fetch(f"{http_url(daemon)}/metrics")[1])
        program = self.workload("bpf_turns", 1, 0, "hot")
        [alert] = wait_for(lambda: daemon.json("alerts")["rows"], "an alert")
        self.assertEqual((alert["id"], alert["rule"], alert["module"], alert["state"]),
                         (1, "hot", "hot_0", "firing"))
        self.assertIn("hot_0", daemon.kheat("alerts", "check", status=2).stdout)
        self.assertIn("WARNING", daemon.kheat("alerts", "check", "--exit-status", "warning=1", status=1).stdout)
        self.assertIn(fired % 1, fetch(f"{http_url(daemon)}/metrics")[1])
        self.assertEqual(daemon.json("alerts", "--module", "zfs")["rows"], [])
        self.assertIn('kheat_alert_firing{rule="hot",module="hot_0"',
                      fetch(f"{http_url(daemon)}/metrics")[1])

        # One sink hangs and the other fails. The alert waits for it, across a restart too.
        wait_for(lambda: "HTTP 503" in daemon.kheat("status").stdout, "the sink's failure in status")
        self.assertFalse(daemon.json("status")["healthy"])
        self.assertEqual(daemon.stop(), 0)
        daemon = self.daemon(config=config, state_dir=self.tmp)
        wait_for(lambda: daemon.counter("sinks.failures"), "another attempt")
        hook.status = 200
        wait_for(hook.states, "the retry")
        self.assertEqual(hook.posts[0][1]["evidence"]["processes"][0]["pid"], program.pid)
        row(daemon.json("modules", "--for", "3s"), "hot_0")
        daemon.kheat("alerts", "check", status=2)
        follower = self.spawn(KHEAT, "--socket", daemon.socket, "alerts", "--follow")
        follower.wait_for_log("firing    #1")
        program.close()
        wait_for(lambda: "resolved" in hook.states(), "the alert to resolve")
        follower.wait_for_log("resolved  #1")
        self.assertEqual(hook.states(), ["firing", "resolved"])
        self.assertEqual(len(daemon.json("alerts")["rows"]), 1)

        shown = daemon.json("alerts", "show", "1")["evidence"]
        self.assertIn("hot_0", shown["entry_points"][0]["name"])
        self.assertEqual(shown["contexts"][0]["name"], "syscall")
        self.assertIn("load hot_0", daemon.kheat("alerts", "show", "1").stdout)
        daemon.kheat("alerts", "show", "1", "-o", self.tmp / "alert.html")
        self.assertIn("Alert 1: hot", (self.tmp / "alert.html").read_text())
        with Terminal() as terminal:
            terminal.start(KHEAT, "--socket", daemon.socket, "top")
            terminal.wait_for("Alerts")
            terminal.press("6")
            terminal.wait_for("resolved")
            terminal.press("Enter")
            terminal.wait_for("Evidence", "Entry points")
        self.assertIn("no alert 2", daemon.kheat("alerts", "show", "2", status=1).stderr)

        tried = daemon.json("alerts", "try", "--above", "2 %", "--lasting", "1s", "--module", "hot_*")
        self.assertEqual({each["module"] for each in tried["rows"]}, {"hot_0"})
        self.assertEqual(daemon.json("alerts", "try", "--above", "300%")["rows"], [])
        misspelt = daemon.kheat("alerts", "try", "--above", "2%", "--measure", "wiats", status=2)
        self.assertIn("use one of cpu, waits, interrupts", misspelt.stderr)
        self.assertIn("waits above", daemon.kheat("alerts", "try", "--above", "2%", "--measure", "Waits").stdout)

    def test_check_says_unknown_for_a_blind_rule_and_for_no_daemon(self):
        daemon = self.daemon(config='[sampling]\ndisable = ["cycles"]\n'
                                    '[[alert]]\nname = "c"\nabove = "500 Mcycles/s"\n')
        [alert] = wait_for(lambda: daemon.json("alerts")["rows"], "the rule to be blind")
        self.assertEqual(alert["state"], "blind")
        self.assertIn("PMU", daemon.kheat("alerts", "check", status=3).stdout)
        self.assertIn("UNKNOWN", kheat("--socket", self.tmp / "none", "alerts", "check", status=3).stdout)

    def test_no_all_clear_for_what_no_rule_tests(self):
        self.workload("bpf_turns", 1, 0, "idle")
        daemon = self.daemon(config='[[alert]]\nname = "r"\nabove = "99% of host"\nexclude = "idle_*"\n')
        wait_for(lambda: "idle_0" in daemon.kheat("modules").stdout, "the program to run")
        for module, why in [("vmlinux", "No rule watches"), ("[unknown]", "not a kernel module"),
                            ("idle_0", "No rule watches"), ("no_such", "matches no loaded")]:
            self.assertRegex(daemon.kheat("alerts", "check", "-m", module, status=3).stdout, f"UNKNOWN.*{why}")
            self.assertIn(why, daemon.json("alerts", "-m", module)["untested"][0])
        self.assertRegex(daemon.kheat("alerts", "check").stdout, "OK.*only one process tree")

        def tried(*words, **options):
            done = daemon.kheat("alerts", "try", "--above", "99% of host", *words, **options)
            return " ".join((done.stdout + done.stderr).split())
        self.assertIn("cannot watch", tried("-m", "[unknown]", status=2))
        self.assertRegex(tried("-m", "no_such"), "nothing was tested.*no_such")
        self.assertRegex(tried("--lasting", "1h"), "nothing was tested.*needs 1 h")
        self.assertRegex(tried("--until", "1h"), "nothing was tested.*Nothing was sampled")
        wait_for(lambda: "not all was tested" in tried("--lasting", "1s"), "a trial of one process tree")

    def test_any_wrong_usage_of_check_is_one_unknown_line(self):
        for line in ["alerts check --modul xfs", "--modul xfs alerts check", "alerts --modul xfs check",
                     "-w 1 -c 2 alerts check", "alerts check extra", "alerts check --module",
                     "alerts check --json --timeout 5", "alerts check --exit-status loud=1",
                     "alerts check --standalone", "alerts check --salvage"]:
            done = kheat("--socket", self.tmp / "none", *line.split(), status=3)
            self.assertRegex(done.stdout, r"\AKHEAT UNKNOWN - .*\n\Z", line)
            self.assertNotIn(str(self.tmp), done.stdout, line)
            self.assertEqual(done.stderr, "", line)
        for line in ["alerts try check --modul xfs", "alerts --module check --modul xfs"]:
            self.assertEqual(kheat("--socket", self.tmp / "none", *line.split(), status=2).stdout, "")

    def test_damaged_alert_file_is_set_aside(self):
        (self.tmp / "alerts.pb").write_bytes(b"\xff" * 20)
        daemon = self.daemon(state_dir=self.tmp)
        self.assertEqual(daemon.json("alerts")["rows"], [])
        self.assertIn("alerts.pb could not be read", " ".join(daemon.json("status")["problems"]))
        self.assertEqual((self.tmp / "alerts.pb.damaged").read_bytes(), b"\xff" * 20)


class Sinks(TestCase):
    def trial(self, config, status=0):
        answer = self.daemon(config=config).json("alerts", "test", status=status)
        return [each["reason"] for each in answer["rows"][1:]]

    def test_command_gets_json_and_its_own_words_and_no_privilege(self):
        self.tmp.chmod(0o777)
        script = 'cat >alert; printf %s "$1" >word; cat /proc/$$/status >status; ls /proc/self/fd >fds'
        self.trial(command_sink("sh", "-c", f"cd {self.tmp}; {script}", "sh", "$(id) *"))
        self.assertTrue(json.loads((self.tmp / "alert").read_text())["test"])
        self.assertEqual((self.tmp / "word").read_text(), "$(id) *")
        self.assertEqual((self.tmp / "fds").read_text().split(), ["0", "1", "2", "3"])
        status = {key: value.split() for key, value in
                  (line.split(":", 1) for line in (self.tmp / "status").read_text().splitlines())}
        self.assertNotIn("0", status["Uid"] + status["Gid"] + status["Groups"])
        self.assertEqual(int(status["CapPrm"][0], 16), 0)
        self.assertEqual(status["NoNewPrivs"], ["1"])

    def test_each_failure_is_told_and_the_others_are_still_tried(self):
        hook = self.enterContext(Webhook())
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        reasons = self.trial(
            command_sink("sleep", 100, extra='timeout = "200ms"') + command_sink("/no/such")
            + command_sink("sh", "-c", "echo no pager >&2; exit 4")
            + webhook_sink(f"http://127.0.0.1:{closed.getsockname()[1]}") + webhook_sink(hook.url), status=1)
        for reason, cause in zip(reasons, ["within 200 ms", "No such file", "no pager", "connect"]):
            self.assertIn(cause, reason)
        self.assertEqual(reasons[4], "")

    def test_webhook_checks_the_certificate_and_sends_the_token(self):
        certificate, key, token = (self.tmp / name for name in ("certificate", "key", "token"))
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
            "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
        token.write_text("s3cret\r\n")
        hook = self.enterContext(Webhook((certificate, key)))
        trusting = f'token_file = "{token}"\nca_file = "{certificate}"'
        reasons = self.trial(webhook_sink(hook.url) + webhook_sink(hook.url, trusting), status=1)
        self.assertIn("certificate", reasons[0])
        [(headers, alert)] = hook.posts
        self.assertEqual(headers["Authorization"], "Bearer s3cret")
        self.assertTrue(alert["test"])
