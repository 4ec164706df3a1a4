"""[[push]], against a receiver of the test's own. tests/native/fleet has the real Collector."""

import signal
import socket
import time
from datetime import datetime

from support import KHEATD, TestCase, run
from support.alerting import fetch, http_url
from support.otlp import OtlpReceiver, assert_totals_equal_top, loopback_certificate, otlp_push


def push_of(daemon):
    [push] = daemon.json("status")["pushes"]
    return push


def problems(daemon):
    return [each for each in daemon.json("status")["problems"] if "push" in each]


class Push(TestCase):
    def wait_for_now(self, daemon, receiver):
        now = time.time()
        daemon.wait_until(lambda: receiver.reached() >= now, "the present to be sent")

    def reload(self, daemon, config):
        daemon.config.write_text(config)
        run(KHEATD, "--reload", daemon.pid)

    def test_totals_equal_top_after_an_outage_a_kill_and_a_new_url(self):
        first, second = self.enterContext(OtlpReceiver()), self.enterContext(OtlpReceiver())
        load = self.workload("mixed", 1)
        same = {"pid": load.pid, "state_dir": self.tmp / "state"}
        daemon = self.daemon(config=otlp_push(first.url) + "[http]\nlisten = 0", **same)
        daemon.wait_until(lambda: first.samples, "a profile")
        first.status, first.reply = 503, b"\x12\x04busy"
        daemon.wait_until(lambda: problems(daemon), "the problem")
        self.assertRegex(problems(daemon)[0], rf"push to {first.address} is \d.* behind: .*503: busy")
        self.assertRegex(daemon.kheat("status").stdout, rf"Push +to {first.address} every 1 s, \d+ s behind")
        self.assertRegex(fetch(f"{http_url(daemon)}/metrics")[1],
                         rf'kheat_push_lag_seconds{{address="{first.address}"}} [1-9]')
        # A kill takes the last block from history, so that one is left empty: top could not count it.
        load.send_signal(signal.SIGSTOP)
        block_ends = (datetime.fromisoformat(daemon.catch_up()).timestamp() // 4 + 1) * 4
        daemon.wait_until(lambda: (daemon.state_dir / "history.journal").stat().st_mtime > block_ends,
                          "history to reach the disk")
        daemon.stop(signal.SIGKILL)
        load.send_signal(signal.SIGCONT)

        daemon = self.daemon(config=otlp_push(second.url), **same)
        self.wait_for_now(daemon, second)
        assert_totals_equal_top(self, daemon, first.samples + second.samples)
        self.assertEqual(problems(daemon), [])
        self.assertEqual(push_of(daemon)["expired_seconds"], 0)

    def test_reload_adds_a_push_with_tls_a_token_and_headers_and_removes_it(self):
        certificate = loopback_certificate(self.tmp)
        receiver = self.enterContext(OtlpReceiver(certificate))
        (self.tmp / "token").write_text("s3cret\n")
        (self.tmp / "headers").write_text("X-Scope-OrgID: shop\n")
        daemon = self.daemon(pid=self.workload("spin").pid)
        receiver.status, receiver.reply = 401, b"no such token: s3cret"
        self.reload(daemon, otlp_push(f"{receiver.url}/otlp", f'''ca_file = "{certificate[0]}"
            token_file = "{self.tmp}/token"
            headers_file = "{self.tmp}/headers"'''))
        daemon.wait_until(lambda: problems(daemon), "the problem")
        self.assertRegex(problems(daemon)[0], "HTTP 401: no such token.*token_file")
        self.assertNotIn("s3cret", daemon.kheat("status").stdout + daemon.log())

        receiver.status, receiver.reply = 200, b""
        daemon.wait_until(lambda: receiver.samples, "a profile")
        path, headers = receiver.requests[0]
        self.assertEqual([path, *map(headers.get, ["Authorization", "X-Scope-OrgID", "Content-Type"])],
                         ["/otlp/v1development/profiles", "Bearer s3cret", "shop", "application/x-protobuf"])
        self.assertEqual(receiver.samples[0].labels["host.name"], socket.gethostname())
        self.assertTrue(list(daemon.state_dir.glob("push-*")))
        self.reload(daemon, "")
        self.assertEqual((daemon.json("status")["pushes"], list(daemon.state_dir.glob("push-*"))), ([], []))

    def test_clean_stop_sends_the_rest_to_each_receiver(self):
        receivers = [self.enterContext(OtlpReceiver()) for _ in range(2)]
        daemon = self.daemon(pid=self.workload("spin").pid,
                             config="".join(otlp_push(each.url).replace("1s", "10min") for each in receivers))
        daemon.catch_up()
        stopped = time.time()
        self.assertEqual(daemon.stop(), 0)
        for receiver in receivers:
            self.assertGreaterEqual(receiver.reached(), stopped)

    def test_damaged_queue_is_a_problem_and_the_push_goes_on(self):
        receiver = self.enterContext(OtlpReceiver())
        (self.tmp / "state").mkdir(0o700)
        (self.tmp / "state/push-1.queue").write_text("not a queue")
        daemon = self.daemon(pid=self.workload("spin").pid, state_dir=self.tmp / "state", config=otlp_push(receiver.url))
        self.wait_for_now(daemon, receiver)
        [problem] = problems(daemon)
        self.assertRegex(problem, r"has lost its place.*push-1.queue: it is damaged")

    def test_check_warns_of_what_cannot_work(self):
        (self.tmp / "k.toml").write_text(otlp_push("http://127.0.0.1:4317", 'token_file = "/no/token"'))
        warnings = run(KHEATD, "--check-config", "--config", self.tmp / "k.toml").stderr
        self.assertIn("cannot read /no/token", warnings)
        self.assertIn("Try 4318", warnings)
