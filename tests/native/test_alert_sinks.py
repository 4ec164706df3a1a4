"""Sinks that are set up wrongly, or that meet a difficult server. Every server is the test's own."""

import os

from support import TestCase, wait_for
from support.alerting import BLIND_RULE, Webhook, command_sink, sink, trial, webhook_sink


def problems(daemon):
    return [each for each in daemon.json("status")["problems"] if each.startswith(("Sink", "Rule", "Alerts"))]


class Warnings(TestCase):
    def script(self, name, text="#!/bin/sh\n", mode=0o755):
        path = self.tmp / name
        path.write_bytes(text.encode())
        path.chmod(mode)
        return path

    def test_status_names_each_sink_and_rule_that_cannot_work(self):
        self.tmp.chmod(0o755)
        (self.tmp / "private").mkdir(mode=0o700)
        os.mkfifo(self.tmp / "pipe")
        url = self.enterContext(Webhook()).url
        pem = self.script("pem", "-----BEGIN CERTIFICATE-----\n")
        faults = {
            "no such file": command_sink("/no/such"),
            'no command "no-such"': command_sink("no-such"),
            'no user "no-such"': command_sink("true", extra='user = "no-such"'),
            "does not let user nobody": command_sink(self.script("roots", mode=0o700)),
            "may not enter": command_sink(self.script("private/page")),
            "as on Windows": command_sink(self.script("crlf", "#!/bin/sh\r\n")),
            "no interpreter": command_sink(self.script("orphan", "#! /no/such -x\n")),
            "cannot read /no/token": webhook_sink(url, 'token_file = "/no/token"'),
            "not a regular file": webhook_sink(url, f'token_file = "{self.tmp}/pipe"'),
            "line 2 is not": webhook_sink(url, f'headers_file = "{self.script("h", "A: b" + chr(10) + "s3cret")}"'),
            "no certificates": webhook_sink(url, f'ca_file = "{self.script("empty", "")}"'),
            "ca_file is not used": webhook_sink(url, f'ca_file = "{pem}"'),
            "does not hold one http": sink("pagerduty", url_file=self.script("url", "s3cret"), routing_key_file="/no/key"),
            "cannot read /no/key": "",
            "exactly one line": sink("smtp", url=url.replace("http", "smtp"), to="a@b", username="a", **{"from": "a@b"},
                                     password_file=self.script("password", "s3cret\nmore")),
            "CPU 60000": '[[alert]]\nname = "far"\nabove = "5%"\ncpu = "0,60000"\n',
            "nothing can take": '[[alert]]\nname = "high"\nabove = "60000 CPUs"\n',
        }
        daemon = self.daemon(config="".join(faults.values()) + command_sink("true") + webhook_sink(url))
        wait_for(lambda: len(problems(daemon)) >= len(faults), "every problem")
        found = problems(daemon)
        self.assertEqual(len(found), len(faults), found)
        for words in faults:
            self.assertIn(words, "\n".join(found))
        self.assertNotIn("s3cret", daemon.kheat("status").stdout + daemon.log())
        self.assertIn("Rule high cannot fire", daemon.kheat("alerts", "check", status=3).stdout)

    def test_problem_clears_once_the_program_is_there(self):
        self.tmp.chmod(0o755)
        daemon = self.daemon(config=command_sink(self.tmp / "page"))
        wait_for(lambda: problems(daemon), "the problem")
        trial(daemon, status=1)
        self.script("page")
        wait_for(lambda: not problems(daemon), "the problem to clear")


class Http(TestCase):
    def test_extra_headers_are_sent_and_a_servers_reason_is_shown_without_secrets(self):
        (self.tmp / "token").write_text("t0ken+value")
        (self.tmp / "headers").write_text("# a comment\r\nX-Api-Key: k3y-s3cret\r\nContent-Type: text/x\r\n")
        hook = self.enterContext(Webhook())
        daemon = self.daemon(config=webhook_sink(
            f"{hook.url}/hidden", f'token_file = "{self.tmp}/token"\nheaders_file = "{self.tmp}/headers"'))
        trial(daemon)
        [(headers, _)] = hook.posts
        self.assertEqual((headers["X-Api-Key"], headers["Authorization"], headers.get_all("Content-Type")),
                         ("k3y-s3cret", "Bearer t0ken+value", ["text/x"]))

        hook.status, hook.reply = 400, "no content\nin /hook/hidden from t0ken%2Bvalue with k3y-s3cret"
        [reason] = trial(daemon, status=1)
        self.assertIn("HTTP 400: no content in", reason)
        shown = reason + daemon.kheat("status", "-v").stdout + daemon.log()
        for secret in ["hidden", "t0ken", "s3cret"]:
            self.assertNotIn(secret, shown)

    def test_retry_waits_for_retry_after(self):
        hook = self.enterContext(Webhook())
        hook.status, hook.reply_headers = 429, {"Retry-After": "2"}
        self.daemon(config=BLIND_RULE + webhook_sink(hook.url))
        wait_for(lambda: len(hook.attempts) >= 2, "a retry")
        self.assertGreaterEqual(hook.attempts[1] - hook.attempts[0], 2)

    def test_alert_that_is_refused_does_not_hold_up_the_next(self):
        hook = self.enterContext(Webhook())
        hook.refuses = lambda alert: alert["id"] == 1
        self.daemon(config=BLIND_RULE + '[[alert]]\nname = "d"\nabove = "1 Gcycles/s"\n' + webhook_sink(hook.url))
        [(_, alert)] = wait_for(lambda: hook.posts, "the second alert")
        self.assertEqual(alert["id"], 2)

    def test_all_proxy_is_used(self):
        proxy, hook = self.enterContext(Webhook()), self.enterContext(Webhook())
        trial(self.daemon(config=webhook_sink(hook.url), env={"all_proxy": proxy.url.removesuffix("/hook")}))
        self.assertEqual((len(proxy.posts), hook.posts), (1, []))

    def test_alertmanagers_instance_is_the_host_unless_it_is_set(self):
        hook = self.enterContext(Webhook())
        sink = f'[[sink]]\ntype = "alertmanager"\nurl = "{hook.url}"\n'
        trial(self.daemon(config=sink + sink + 'instance = "{host}:9477"\n'))
        host = os.uname().nodename
        self.assertCountEqual([alerts[0]["labels"]["instance"] for _, alerts in hook.posts], [host, f"{host}:9477"])
