"""Receivers for alerts, all on loopback: a webhook, and Debian's Alertmanager and Prometheus."""

import http.server
import json
import socket
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from .loopback import serve_on_loopback
from .paths import ROOT
from .process import PATIENCE, Process

FLEET_RULES = ROOT / "packaging/prometheus/kheat.rules.yml"
# It is blind from the first window on, which raises an alert at once.
BLIND_RULE = '[sampling]\ndisable = ["cycles"]\n[[alert]]\nname = "c"\nabove = "500 Mcycles/s"\n'

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, timeout=30, **options):
    """The status and the text of the response; (None, "") if nobody answers."""
    try:
        with _DIRECT.open(urllib.request.Request(url, **options), timeout=timeout) as response:
            return response.status, response.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def http_url(daemon):
    """Where a daemon listens, also if it was given port 0."""
    return daemon.feature("http")["reason"].split()[-1]


def command_sink(*words, extra=""):
    return f'[[sink]]\ntype = "command"\ncommand = {json.dumps([str(w) for w in words])}\n{extra}\n'


def sink(type, **keys):
    lines = [f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}\n" for key, value in keys.items()]
    return f'[[sink]]\ntype = "{type}"\n' + "".join(lines)


def trial(daemon, status=0):
    """The reason that `kheat alerts test` gives for each configured sink."""
    return [each["reason"] for each in daemon.json("alerts", "test", status=status)["rows"][1:]]


def webhook_sink(url, extra=""):
    return f'[[sink]]\ntype = "webhook"\nurl = "{url}"\n{extra}\n'


class Webhook:
    """Keeps what is posted to it in `posts`, as (headers, JSON), while `status` is 200.

    It answers with `reply` and `reply_headers`, and with 403 to the JSON that `refuses` picks.
    `attempts` has the time of every request.
    """

    def __init__(self, certificate=None):
        self.posts = []
        self.attempts = []
        self.status = 200
        self.reply = ""
        self.reply_headers = {}
        self.refuses = lambda body: False
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            timeout = PATIENCE

            def do_POST(self):
                hook.attempts.append(time.monotonic())
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = 403 if hook.refuses(body) else hook.status
                if status == 200:
                    hook.posts.append((self.headers, body))
                self.send_response(status)
                for header in hook.reply_headers.items():
                    self.send_header(*header)
                self.send_header("Content-Length", str(len(hook.reply.encode())))
                self.end_headers()
                self.wfile.write(hook.reply.encode())

            def log_message(self, *_):
                pass

        self._server, url = serve_on_loopback(Handler, certificate)
        if certificate:
            self._server.handle_error = lambda *_: None
        self.url = f"{url}/hook"

    def states(self):
        return [body["state"] for _, body in self.posts]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(Process):
    def __init__(self, program, config, *arguments):
        self._scratch = tempfile.TemporaryDirectory(prefix="kheat-test-")
        config_file = Path(self._scratch.name, "config.yml")
        config_file.write_text(json.dumps(config))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url = f"http://{self.address}"
        super().__init__(program, f"--config.file={config_file}", "--log.level=warn",
                         f"--web.listen-address={self.address}", *arguments, cwd=self._scratch.name)

    def wait_until_ready(self):
        self.wait_until(lambda: fetch(f"{self.url}/-/ready")[0] == 200, "readiness", interval=0.3)

    def close(self):
        super().close()
        self._scratch.cleanup()


class Alertmanager(_Server):
    """Tells `webhook` of each change, one alert name at a time."""

    def __init__(self, webhook):
        super().__init__("prometheus-alertmanager", {
            "route": {"receiver": "test", "group_by": ["alertname"], "group_wait": "0s",
                      "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [{"url": webhook.url}]}],
        }, "--storage.path=data", "--cluster.listen-address=")
        self._webhook = webhook

    def notified(self, status, **labels):
        """Whether it has passed on an alert with this status and these labels."""
        return any(alert["status"] == status and labels.items() <= alert["labels"].items()
                   for _, body in self._webhook.posts for alert in body["alerts"])


class Prometheus(_Server):
    """Scrapes one kheatd each second, and sends what the shipped rules find to `alertmanager`."""

    def __init__(self, target, alertmanager):
        super().__init__("prometheus", {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(FLEET_RULES)],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            "scrape_configs": [{"job_name": "kheat", "static_configs": [{"targets": [target]}]}],
        }, "--storage.tsdb.path=data", "--rules.alert.resend-delay=2s")
