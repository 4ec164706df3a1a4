"""Receivers for alerts, all on loopback: a webhook, and Debian's Alertmanager and Prometheus."""

import http.server
import json
import socket
import ssl
import tempfile
import threading
import urllib.error
import urllib.request
from pathlib import Path

from .paths import ROOT
from .process import Process

FLEET_RULES = ROOT / "packaging/prometheus/kheat.rules.yml"

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, **options):
    """The status and the text of the response; (None, "") if nobody answers."""
    try:
        with _DIRECT.open(urllib.request.Request(url, **options), timeout=30) as response:
            return response.status, response.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


def http_url(daemon):
    """Where a daemon listens, also if it was given port 0."""
    return daemon.feature("http")["reason"].split()[-1]


class Webhook:
    """Keeps what is posted to it in `posts`, as (headers, JSON), while `status` is 200."""

    def __init__(self, certificate=None):
        self.posts = []
        self.status = 200
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status
                if status == 200:
                    hook.posts.append((self.headers, body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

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
