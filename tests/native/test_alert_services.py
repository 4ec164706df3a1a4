"""Alerts in the formats of the chat services and PagerDuty. Every server is the test's own."""

import json
import os

from support import KHEATD, TestCase, run, wait_for
from support.alerting import BLIND_RULE, sink, trial
from support.mail import MailServer
from support.services import CHATS, Discord, GoogleChat, PagerDuty, Slack, Teams

HOST = os.uname().nodename
MARKUP = "@everyone <!channel> <users/all> [a](http://b.example) *c* `d` :e: {{DATE(f)}} <b>&lt; é"


class Services(TestCase):
    def start(self, *kinds):
        """The mocks, and a sink for each."""
        (self.tmp / "key").write_text(PagerDuty.routing_key + "\n")
        services = [self.enterContext(kind()) for kind in kinds]
        self.addCleanup(lambda: self.assertEqual([fault for each in services for fault in each.faults], []))
        return services, "".join(
            sink(each.type, url=each.url, **({"routing_key_file": self.tmp / "key"} if each.type == "pagerduty" else {}))
            for each in services)

    def test_each_is_told_of_an_alerts_start_and_end_and_names_stay_text(self):
        services, sinks = self.start(*CHATS, PagerDuty)
        post = self.enterContext(MailServer())
        rule = (f'[sampling]\nfrequency = 999\n[[alert]]\nname = {json.dumps(MARKUP)}\n'
                'module = "bpf:hot_*"\nabove = "3%"\nfor = "2s"\nseverity = "critical"\n')
        daemon = self.daemon(config=rule + sinks + post.sink())
        program = self.workload("bpf_turns", 1, 0, "hot")
        wait_for(lambda: daemon.counter("sinks.delivered") == 6, "the alert at every sink")
        [incident] = services[-1].incidents.values()
        self.assertEqual([incident[key] for key in ("source", "severity", "component", "class")],
                         [HOST, "critical", "hot_0", MARKUP])
        firing = daemon.json("alerts", "show", "1")
        program.close()
        wait_for(lambda: daemon.counter("sinks.delivered") == 12, "its end at every sink")
        resolved = daemon.json("alerts", "show", "1")

        mails = post.mails()
        texts = [each.shown for each in services] + [[f"{each['Subject']}\n{each.get_content()}" for each in mails]]
        for start, end in texts:
            for words in [f"{HOST}: {firing['summary']}", firing["at_firing"]["cause"], f"{MARKUP} (critical): above 3%",
                          "Hottest stack", "kheat alerts show 1", firing["command"]]:
                self.assertIn(words, start)
            self.assertRegex(end, r"^\[resolved\] ")
        for _, end in texts[:4] + texts[5:]:
            self.assertIn(resolved["summary"], end)
            self.assertIn(resolved["command"], end)
        self.assertEqual(services[-1].incidents, {})
        self.assertEqual(mails[1]["In-Reply-To"], mails[0]["Message-ID"])
        self.assertNotEqual(mails[1]["Message-ID"], mails[0]["Message-ID"])

    def test_trial_reaches_each_and_leaves_no_incident_open(self):
        services, sinks = self.start(*CHATS, PagerDuty)
        daemon = self.daemon(config=sinks)
        output = daemon.kheat("alerts", "test").stdout
        self.assertRegex(output, r"teams@\S+ +delivered: its flow runs later")
        for each in services:
            self.assertRegex(output, f"{each.type}@\\S+ +delivered")
            self.assertIn(f"[test] {HOST}: this is a test", each.shown[0])
        self.assertEqual((len(services[-1].shown), services[-1].incidents), (2, {}))

    def test_refusal_shows_the_services_reason_and_no_secret(self):
        refusals = {
            Slack: (404, "no_service", "HTTP 404: no_service"),
            Teams: (401, {"error": {"code": "AuthorizationFailed", "message": "Signature s3cretTeams is not valid."}},
                    "HTTP 401: Signature *********** is not valid."),
            Discord: (400, {"code": 50035, "message": "Invalid Form Body",
                            "errors": {"content": {"_errors": [{"code": "X", "message": "Too long."}]}}},
                      "HTTP 400: Invalid Form Body; Too long."),
            GoogleChat: (400, {"error": {"code": 400, "message": "Invalid token s3cretToken=", "status": "X"}},
                         "HTTP 400: Invalid token ***********="),
            PagerDuty: (400, {"message": "Event object is invalid", "errors": [f"No key {PagerDuty.routing_key}"]},
                        "HTTP 400: Event object is invalid; No key " + "*" * 32),
        }
        services, sinks = self.start(*refusals)
        for each, (status, body, _) in zip(services, refusals.values()):
            each.answers = [(status, {}, body)]
        daemon = self.daemon(config=sinks)
        reasons = trial(daemon, status=1)
        self.assertEqual(reasons, [f"the server answered {reason}" for _, _, reason in refusals.values()])
        status = json.dumps(daemon.json("status"))
        for reason in reasons:
            self.assertIn(reason, status)
        self.assertNotIn("s3cret", status + daemon.log())

    def test_alert_outlasts_a_rate_limit_and_a_wrong_key(self):
        (slack, discord, pagerduty), sinks = self.start(Slack, Discord, PagerDuty)
        slack.answers = [(429, {"Retry-After": "2"}, "rate_limited")]
        discord.answers = [(429, {"Retry-After": "1500"}, {"message": "Rate limited.", "retry_after": 1.5})]
        pagerduty.answers = [(400, {}, "Invalid routing key")]
        daemon = self.daemon(config=BLIND_RULE + sinks)
        wait_for(lambda: daemon.counter("sinks.delivered") == 3, "each retry")
        self.assertGreaterEqual(slack.attempts[1] - slack.attempts[0], 2)
        self.assertGreaterEqual(discord.attempts[1] - discord.attempts[0], 1.5)
        for each in slack, discord, pagerduty:
            self.assertRegex(each.shown[0], "(?s)rule c is blind.*kheat status")

    def test_url_file_is_read_at_each_attempt(self):
        (first, second), _ = self.start(Slack, Slack)
        (self.tmp / "url").write_text(first.url + "\n")
        daemon = self.daemon(config=sink("slack", url_file=self.tmp / "url"))
        trial(daemon)
        (self.tmp / "url").write_text(second.url)
        trial(daemon)
        self.assertEqual((len(first.shown), len(second.shown)), (1, 1))

    def test_check_config_names_the_type_for_a_url_in_a_file(self):
        """No daemon runs with this, so nothing is sent."""
        (self.tmp / "url").write_text("https://hooks.slack.com/services/s3cret")
        (self.tmp / "k.toml").write_text(sink("webhook", url_file=self.tmp / "url"))
        done = run(KHEATD, "--check-config", "--config", self.tmp / "k.toml")
        self.assertIn('Set type = "slack"', done.stdout + done.stderr)
        self.assertNotIn("s3cret", done.stdout + done.stderr)
