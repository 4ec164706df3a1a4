"""Alerts by SMTP, to aiosmtpd on loopback."""

import json
import os
import time

from support import TestCase, run, wait_for
from support.alerting import BLIND_RULE, Webhook, trial
from support.mail import MailServer

LOGIN = "kheat@example.org", "p4 s$w-!x"


class Mail(TestCase):
    def setUp(self):
        super().setUp()
        self.certificate = self.tmp / "certificate", self.tmp / "key"
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-addext",
            "subjectAltName=IP:127.0.0.1", "-out", self.certificate[0], "-keyout", self.certificate[1])
        (self.tmp / "password").write_text(LOGIN[1] + "\n")
        self.login = {"username": LOGIN[0], "password_file": self.tmp / "password"}

    def server(self, tls=None, login=None):
        return self.enterContext(MailServer(tls, self.certificate, login))

    def test_message_is_well_formed_whatever_the_names(self):
        server = self.server()
        name = "größe =?UTF-8?B?eA==?= " + "長" * 20
        daemon = self.daemon(config=BLIND_RULE.replace('"c"', json.dumps(name)) + server.sink(
            **{"from": "Wächter <kheat@example.org>"}, to='"Doe, J" <j@example.org>; ops+db@example.org'))
        [mail] = wait_for(server.mails, "the mail")
        [envelope] = server.envelopes
        self.assertEqual((envelope.mail_from, envelope.rcpt_tos),
                         ("kheat@example.org", ["j@example.org", "ops+db@example.org"]))
        self.assertTrue(envelope.content.isascii())
        self.assertLessEqual(max(map(len, envelope.content.split(b"\r\n"))), 78)
        self.assertEqual([defect for value in mail.values() for defect in value.defects], [])
        summary = f"{os.uname().nodename}: {daemon.json('alerts')['rows'][0]['summary']}"
        self.assertIn(name, summary)
        self.assertEqual(mail["Subject"], f"[blind] {summary}")
        self.assertEqual(mail.get_content().splitlines()[0], summary)
        self.assertEqual([each.display_name for each in mail["From"].addresses + mail["To"].addresses],
                         ["Wächter", "Doe, J", ""])
        self.assertRegex(mail["Message-ID"], r"^<[\w.]+@example.org>$")
        self.assertLessEqual(mail["Date"].datetime.timestamp(), time.time())
        self.assertEqual(server.greetings[0], os.uname().nodename)

    def test_login_works_over_starttls_and_smtps_and_on_loopback_without_a_proxy(self):
        secure = [self.server(tls, LOGIN) for tls in ("starttls", "smtps")]
        plain, proxy = self.server(login=LOGIN), self.enterContext(Webhook())
        sinks = "".join(each.sink(ca_file=self.certificate[0], **self.login) for each in secure)
        trial(self.daemon(config=sinks + plain.sink(**self.login), env={"all_proxy": proxy.url.removesuffix("/hook")}))
        for server in [*secure, plain]:
            [mail] = server.mails()
            self.assertRegex(mail["Subject"], r"^\[test\] ")
            self.assertEqual(server.logins, [LOGIN])

    def test_password_is_not_sent_without_tls_that_can_be_trusted(self):
        servers = [self.server(tls, LOGIN) for tls in (None, "starttls", "smtps")]
        sinks = "".join(each.sink(starttls=True, **self.login) for each in servers[:2]) + servers[2].sink(**self.login)
        reasons = trial(self.daemon(config=sinks), status=1)
        for server, reason, cause in zip(servers, reasons, ["does not offer STARTTLS", "certificate", "certificate"]):
            self.assertIn(cause, reason)
            self.assertEqual((server.logins, server.envelopes), ([], []))

    def test_refusal_shows_the_servers_words_and_no_password(self):
        login, no_tls, content = self.server(login=("someone", "else")), self.server("starttls"), self.server()
        content.refusals["DATA"] = "554-5.7.1 Looks like spam.\r\n554 5.7.1 Ask the postmaster."
        daemon = self.daemon(config=login.sink(**self.login) + no_tls.sink() + content.sink())
        self.assertEqual(trial(daemon, status=1), [
            "the server answered 535 5.7.8 ********* is wrong",
            "the server answered 530 Must issue a STARTTLS command first",
            "the server answered 554 5.7.1 Looks like spam. 5.7.1 Ask the postmaster."])
        self.assertIn("Looks like spam", json.dumps(daemon.json("status")))

    def test_mail_waits_until_a_wrong_password_is_mended(self):
        server = self.server(login=LOGIN)
        self.login["password_file"].write_text("expired\n")
        daemon = self.daemon(config=BLIND_RULE + server.sink(**self.login))
        daemon.wait_until(lambda: "535" in daemon.log(), "the refusal")
        self.login["password_file"].write_text(LOGIN[1])
        [mail] = wait_for(server.mails, "the mail")
        self.assertRegex(mail["Subject"], r"^\[blind\] ")

    def test_4xx_is_retried_and_5xx_is_not_and_nobody_gets_a_mail_twice(self):
        busy, gone, partly = self.server(), self.server(), self.server()
        busy.refusals["b@example.org"] = "451 4.7.1 Greylisted"
        gone.refusals["ops@example.org"] = partly.refusals["a@example.org"] = "550 5.1.1 No such user"
        both = ["a@example.org", "b@example.org"]
        daemon = self.daemon(config=BLIND_RULE + busy.sink(to=both) + gone.sink() + partly.sink(to=both))
        wait_for(lambda: "451 4.7.1 Greylisted" in daemon.log() and daemon.counter("sinks.dropped") == 2, "refusals")
        busy.refusals.clear()
        wait_for(lambda: daemon.counter("sinks.waiting") == 0, "the retry")
        self.assertEqual([each.rcpt_tos for each in busy.envelopes], [both])
        self.assertEqual((len(gone.greetings), gone.envelopes), (1, []))
        self.assertEqual([each.rcpt_tos for each in partly.envelopes], [["b@example.org"]])
        self.assertIn("only some recipients got it: the server answered 550 5.1.1 No such user", daemon.log())
