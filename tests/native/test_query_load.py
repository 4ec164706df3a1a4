"""No question takes the service down, and monitoring never waits for one."""

import json
import signal
import socket

from support import KHEAT, Daemon, TestCase, Workload, kheat, row, usage, wait_for
from support.alerting import fetch, http_url

ALL = ["--since", "5m"]


class DeepStacks(TestCase):
    """Some 40,000 stacks of 200 frames that share next to nothing."""

    CONFIG = "[sampling]\ntable_rows = 12000\n[http]\nlisten = 0\npprof = true\n"

    @classmethod
    def setUpClass(cls):
        deep = cls.enterClassContext(Workload("deep", 0))
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 4000, pid=deep.pid, config=cls.CONFIG))
        wait_for(lambda: cls.kheatd.json("status")["stored"] > 40_000, "the samples", timeout=120, interval=0.5)
        deep.send_signal(signal.SIGSTOP)
        cls.kheatd.catch_up()

    def start(self, *arguments):
        return self.spawn(KHEAT, "--socket", self.kheatd.socket, *arguments)

    def test_four_trees_at_once_answer_in_300_mb(self):
        trees = [self.start("tree", "--limit", 3, "--json", *ALL) for _ in range(4)]
        for tree in trees:
            self.assertEqual(tree.wait(120), 0, tree.log())
            answer = json.loads(tree.log())
            self.assertShare(answer["rows"][0]["total"], answer["samples"], at_least=0.9)
            self.assertTrue(answer["omitted_at_least"])
        self.assertLess(usage.status_mb(self.kheatd.pid, "VmHWM"), 300)

    def test_large_tree_agrees_with_top(self):
        top = self.kheatd.json("top", "--limit", 0, *ALL)
        tree = self.kheatd.json("tree", "--bottom-up", "--limit", 40, *ALL, timeout=120)
        self.assertEqual(len(tree["rows"]), 40, tree)
        for root in tree["rows"]:
            self.assertEqual(root["total"], row(top, root["name"], module=root["module"])["self"])

    def test_monitoring_and_the_last_seconds_pass_a_queue_of_dear_queries(self):
        for _ in range(24):
            self.start("tree", "--bottom-up", *ALL)
        url = http_url(self.kheatd)
        for _ in range(40):
            profile = self.enterContext(socket.create_connection(("127.0.0.1", int(url.rsplit(":", 1)[1]))))
            profile.sendall(b"GET /debug/pprof/profile?seconds=300 HTTP/1.0\r\n\r\n")
        profile.settimeout(30)
        self.assertIn(b" 503 ", profile.recv(100))
        wait_for(lambda: self.kheatd.counter("queries.waiting") >= 18, "the queue")

        self.assertEqual(fetch(f"{url}/metrics")[0], 200)
        self.assertIn("OK", self.kheatd.kheat("alerts", "check").stdout)
        self.kheatd.json("top", "--since", "1s")
        self.kheatd.json("tree", "--since", "2s", "--limit", 3)
        self.assertGreater(self.kheatd.counter("queries.waiting"), 8)

    def test_query_past_the_budget_is_refused_and_a_recording_still_serves_it(self):
        said = self.kheatd.kheat("tree", "--limit", 0, *ALL, status=1, timeout=120).stderr
        self.assertIn("160 MB of the 256 MB that queries.memory allows", said)
        self.assertIn("queries.memory", self.kheatd.kheat("status").stdout)
        self.assertLessEqual(self.kheatd.counter("queries.memory_bytes"), 1_000_000)
        self.kheatd.kheat("record", "-o", self.tmp / "deep.kheat", *ALL, timeout=120)
        self.assertIn("step", kheat("--file", self.tmp / "deep.kheat", "top").stdout)
