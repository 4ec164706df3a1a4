"""`kheat web` as an HTTP server: who may ask, what it may do, and how it starts and ends."""

import http.client
import json
import os
import socket
import time
import urllib.parse
from pathlib import Path

from support import ROOT, TestCase, kheat, wait_for
from support.web import Web

HOT = ROOT / "tests/fixtures/views/hot.kheat"


def ask(web, path, method="GET", **headers):
    """The response, with its text as `text`. The token goes along unless a header replaces it."""
    connection = http.client.HTTPConnection("127.0.0.1", web.port, timeout=30)
    connection.request(method, path, headers={"Authorization": f"Bearer {web.token}", **headers})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


class Access(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.web = cls.enterClassContext(Web("--file", HOT))

    def test_it_listens_on_loopback_without_privilege_and_its_address_opens(self):
        self.assertRegex(self.web.address, r"^http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{32}$")
        page = ask(self.web, f"/?token={self.web.token}", Authorization="")
        self.assertEqual(page.status, 200)
        self.assertIn("connect-src 'self'", page.text)
        self.assertEqual([page.headers[name] for name in ("Referrer-Policy", "Cache-Control")],
                         ["no-referrer", "no-store"])
        for thread in Path(f"/proc/{self.web.pid}/task").iterdir():
            self.assertRegex((thread / "status").read_text(), r"(?s)Uid:\t65534\t65534\t65534.*CapPrm:\t0+\n")

    def test_nothing_is_served_without_the_token(self):
        for path in "/", "/timeline", "/profile", "/code", "/report", "/options", "/nothing":
            for wrong in "", "Bearer ", f"Bearer {self.web.token[:-1]}", f"Bearer {self.web.token}0":
                response = ask(self.web, path, Authorization=wrong)
                self.assertEqual(response.status, 401, (path, wrong))
                self.assertIn("open the address that it printed", response.text)

    def test_only_names_of_this_machine_and_its_own_pages_are_answered(self):
        for host in "localhost:1234", "LOCALHOST", "127.0.0.1:9", "[::1]:8080":
            self.assertEqual(ask(self.web, "/options", Host=host, Origin=f"http://{host}").status, 200, host)
        for host in "example.com", "localhost.example.com", "127.0.0.1.example.com:80", "192.0.2.1", "":
            self.assertEqual(ask(self.web, "/options", Host=host).status, 403, host)
        for origin in "http://example.com", "null", "http://127.0.0.1:1", f"https://127.0.0.1:{self.web.port}":
            self.assertEqual(ask(self.web, "/options", Origin=origin).status, 403, origin)
        for method in "POST", "PUT", "DELETE", "OPTIONS":
            self.assertEqual(ask(self.web, "/profile", method).status, 405, method)

    def test_a_wrong_request_is_refused_with_its_reason(self):
        for query, reason in [("option=--file=/etc/passwd", "not a filter"), ("option=--socket=/x", "not a filter"),
                              ("option=--for=1s", "not a filter"), ("option=--module", "is empty"),
                              ("option=--context=x", "use one of"), ("from=soon", "whole number"),
                              ("from=2&to=1", "does not start before"), ("from=" + "9" * 18, "years"),
                              ("thread=x", "whole number"), ("lanes=x", "no lanes"), ("host=x", "no host matches")]:
            response = ask(self.web, f"/timeline?{query}")
            self.assertEqual(response.status, 400, query)
            self.assertIn(reason, response.text)

    def test_a_port_in_use_and_a_missing_daemon_are_told_at_the_start(self):
        self.assertIn("--listen", kheat("web", "--file", HOT, "--listen", self.web.port, status=1).stderr)
        done = kheat("web", "--socket", self.tmp / "none", status=1)
        self.assertEqual(done.stdout, "")
        self.assertIn("no daemon is running", done.stderr)
        self.assertIn("not an address", kheat("web", "--listen", "example.com:80", status=2).stderr)

    def test_the_address_opens_on_the_options(self):
        with Web("--file", HOT, "--since", "5s", "--module", "via_*", "--comm", "a&b c", "--kernel") as web:
            fragment = urllib.parse.parse_qs(web.address.partition("#summary?")[2])
        self.assertEqual(fragment["option"], ["--module=via_*", "--comm=a&b c", "--kernel"])
        self.assertRegex(fragment["range"][0], r"^20\S+Z\.\.20\S+Z$")


class Service(TestCase):
    def test_no_request_turns_anything_on_or_waits(self):
        daemon = self.daemon(pid=self.workload("mixed").pid)
        daemon.catch_up()
        features = daemon.json("status")["features"]
        ahead = f"from={int(time.time() * 1000)}&to={int(time.time() * 1000) + 3_600_000}"
        with Web("--socket", daemon.socket) as web:
            for part in "timeline", "profile", "report":
                for measure in "--measure=waits", "--measure=locks", "--event=page-faults":
                    self.assertEqual(ask(web, f"/{part}?option={measure}").status, 500)
                    ask(web, f"/{part}?option={measure}&{ahead}")
            daemon.catch_up()
            self.assertIn("were not traced", ask(web, "/profile?option=--off-cpu").text)
        self.assertIn("no event", daemon.kheat("top", "--event", "page-faults", "--since", "1h", status=1).stderr)
        self.assertEqual([each["name"] for each in daemon.json("status")["features"] if each["on"]],
                         [each["name"] for each in features if each["on"]])

    def test_it_outlasts_a_restart_of_the_service_and_a_client_that_hangs_up(self):
        self.tmp.chmod(0o755)
        path, pid = self.tmp / "socket", self.workload("mixed").pid
        first = self.daemon(pid=pid)
        path.symlink_to(first.socket)
        with Web("--socket", path) as web:
            with socket.create_connection(("127.0.0.1", web.port)) as gone:
                gone.sendall(f"GET /report?token={web.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            self.assertEqual(ask(web, "/timeline").status, 200)
            self.assertEqual(first.stop(), 0)
            down = ask(web, "/timeline")
            self.assertEqual(down.status, 502, down.text)
            self.assertIn("systemctl start kheatd", down.text)
            second = self.daemon(pid=pid)
            second.socket.chmod(0o666)
            path.unlink()
            path.symlink_to(second.socket)
            self.assertFalse(json.loads(ask(web, "/timeline").text)["recorded"])

    def test_a_private_daemon_and_its_history_go_with_it(self):
        pid = self.workload("mixed").pid
        for stop in "stop", "kill":
            web = Web("--standalone", "--pid", pid, env={**os.environ, "TMPDIR": str(self.tmp)})
            self.addCleanup(super(Web, web).close)
            self.assertTrue(list(self.tmp.glob("kheat-*")))
            if stop == "stop":
                self.assertEqual(web.stop(), 0)
            else:
                web.popen.kill()
            wait_for(lambda: not list(self.tmp.glob("kheat-*")), "the daemon to remove its history")
