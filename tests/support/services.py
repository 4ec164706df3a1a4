"""Mocks of the chat services and PagerDuty, on loopback.

Each refuses what its service's documentation forbids, and also any key that is not listed here. It
keeps each message as a reader would see it, and refuses one in which a text would turn into markup.
"""

import html
import http.server
import json
import re
import threading
import time
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

from .process import PATIENCE


class Invalid(Exception):
    pass


def require(condition, what):
    if not condition:
        raise Invalid(what)


def keys(value, required, optional=""):
    require(set(required.split()) <= value.keys() <= set(f"{required} {optional}".split()), f"keys {list(value)}")
    return value


def text(value, most):
    require(isinstance(value, str) and 0 < len(value.encode("utf-16-le")) // 2 <= most, f"length of {value!r}")
    return value


class Service:
    """`shown` has the text of each message, and `faults` why any was refused.

    `answers` are (status, headers, body) to give first. `attempts` has the time of every request.
    """

    path = "/"
    success = 200, ""
    most_bytes = 1 << 20

    def __init__(self):
        self.shown, self.faults, self.answers, self.attempts = [], [], [], []
        service = self

        class Handler(http.server.BaseHTTPRequestHandler):
            timeout = PATIENCE

            def do_POST(self):
                service.attempts.append(time.monotonic())
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, headers, reply = service.answers.pop(0) if service.answers else service.take(self, body)
                reply = (reply if isinstance(reply, str) else json.dumps(reply, indent=2)).encode()
                self.send_response(status)
                for header in {**headers, "Content-Length": len(reply)}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *_):
                pass

        self._server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.path}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def take(self, request, body):
        try:
            require(request.headers["Content-Type"] == "application/json", "content type")
            require(len(body) <= self.most_bytes, "size")
            self.check_target(request.path)
            self.shown.append(self.read(json.loads(body.decode())))
        except (Invalid, LookupError, TypeError, ValueError) as fault:
            self.faults.append(repr(fault))
            return 400, {}, repr(fault)
        return self.success[0], {}, self.success[1]

    def check_target(self, target):
        require(target == self.path, "path")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Slack(Service):
    type = "slack"
    path = "/services/T0001/B0001/s3cretSlack"
    success = 200, "ok"

    def read(self, message):
        keys(message, "text blocks", "mrkdwn unfurl_links unfurl_media")
        require(not re.search(r"[<>]|&(?!amp;|lt;|gt;)", text(message["text"], 4000)), "unescaped text")
        require(message["mrkdwn"] is False and len(message["blocks"]) <= 50, "message")
        lines = []
        for block in message["blocks"]:
            require(keys(block, "type elements")["type"] == "rich_text", "block")
            for group in block["elements"]:
                keys(group, "type elements")
                require(group["type"] in ("rich_text_section", "rich_text_preformatted"), "group")
                lines.append("".join(map(self.element, group["elements"])))
        return "\n".join(lines).strip()

    @staticmethod
    def element(element):
        if element["type"] == "emoji":
            text(keys(element, "type name")["name"], 100)
            return ""
        require(keys(element, "type text", "style")["type"] == "text", "element")
        keys(element.get("style", {}), "", "bold italic strike code")
        return text(element["text"], 3000)


class Teams(Service):
    type = "teams"
    path = "/workflows/0123/triggers/manual/paths/invoke?api-version=1&sig=s3cretTeams"
    success = 202, ""
    most_bytes = 28_000

    def read(self, message):
        require(keys(message, "type attachments")["type"] == "message", "type")
        [attachment] = message["attachments"]
        keys(attachment, "contentType content", "contentUrl")
        require(attachment["contentType"] == "application/vnd.microsoft.card.adaptive", "contentType")
        card = keys(attachment["content"], "type version body", "$schema msteams")
        require(card["type"] == "AdaptiveCard" and "1.2" <= card["version"] <= "1.4", "card")
        keys(card.get("msteams", {}), "", "width")
        for block in card["body"]:
            require(keys(block, "type inlines", "spacing")["type"] == "RichTextBlock", "a block with Markdown")
            require(block["spacing"] in ("none", "small", "default"), "spacing")
        return "\n".join("".join(map(self.run, block["inlines"])) for block in card["body"])

    @staticmethod
    def run(run):
        values = {"type": "TextRun", "weight": "lighter bolder", "size": "small medium large",
                  "color": "accent good warning attention", "fontType": "monospace"}
        for key in keys(run, "type text", " ".join(values)).keys() - {"text"}:
            require(run[key] in values[key].split(), key)
        require(not re.search("{{(DATE|TIME)", run["text"]), "a date function")
        return text(run["text"], 28_000).replace("\N{WORD JOINER}", "")


class Discord(Service):
    type = "discord"
    path = "/api/webhooks/1234/s3cretDiscord"
    success = 200, {"id": "1"}

    def check_target(self, target):
        url = urlsplit(target)
        require(url.path == self.path.replace("/api", "/api/v10"), "path")
        require(parse_qs(url.query) == {"wait": ["true"]}, "query")

    def read(self, message):
        keys(message, "content embeds allowed_mentions")
        require(message["allowed_mentions"] == {"parse": []}, "mentions")
        [embed] = message["embeds"]
        require(0 <= keys(embed, "color fields")["color"] <= 0xffffff and len(embed["fields"]) <= 25, "embed")
        fields = [(text(keys(each, "name value")["name"], 256), text(each["value"], 1024)) for each in embed["fields"]]
        text("".join(name + value for name, value in fields), 6000)
        return "\n".join([self.markdown(text(message["content"], 2000))]
                         + [f"{name}: {self.markdown(value)}" for name, value in fields])

    @staticmethod
    def markdown(source):
        if code := re.fullmatch(r"```\n([^`]*)\n```", source):
            return code[1]
        escape = r"\\([^0-9A-Za-z\s])"
        markup = re.search(r"[*_~|`<>@#\n]|\]\(|://|:\w+:|^\s*(-|\d+\.) ", re.sub(escape, "x", source))
        require(not markup, f"Markdown in {source!r}")
        return re.sub(escape, r"\1", source)


class GoogleChat(Service):
    type = "google-chat"
    path = "/v1/spaces/AAAA/messages?key=s3cretKey&token=s3cretToken%3D"
    success = 200, {"name": "spaces/AAAA/messages/1"}
    most_bytes = 32_000

    def read(self, message):
        [card] = keys(message, "cardsV2", "fallbackText")["cardsV2"]
        sections = keys(keys(card, "cardId card")["card"], "sections")["sections"]
        widgets = [widget for section in sections for widget in keys(section, "widgets")["widgets"]]
        require(0 < len(widgets) <= 100, "widgets")
        source = "<br>".join(keys(keys(each, "textParagraph")["textParagraph"], "text")["text"] for each in widgets)
        source = re.sub(r'</?b>|<font color="#[0-9a-f]{6}">|</font>', "", source).replace("<br>", "\n")
        require(not re.search(r"[<>]|&(?!amp;|lt;|gt;)", source), f"HTML in {source!r}")
        return html.unescape(source)


class PagerDuty(Service):
    """`incidents` has the payload of each open one, by its key."""

    type = "pagerduty"
    path = "/v2/enqueue"
    success = 202, {"status": "success", "message": "Event processed"}
    most_bytes = 512_000
    routing_key = "s3cret".ljust(32, "0")

    def __init__(self):
        self.incidents = {}
        super().__init__()

    def read(self, event):
        keys(event, "routing_key event_action dedup_key", "payload client")
        require(event["routing_key"] == self.routing_key, "routing_key")
        key = text(event["dedup_key"], 255)
        if event["event_action"] == "resolve":
            return "[resolved] " + self.incidents.pop(key)["summary"]
        require(event["event_action"] == "trigger", "event_action")
        payload = keys(event["payload"], "summary source severity", "timestamp component group class custom_details")
        require(payload["severity"] in ("critical", "error", "warning", "info"), "severity")
        datetime.fromisoformat(payload["timestamp"])
        text(payload["source"], 255)
        self.incidents[key] = payload
        return "\n".join([text(payload["summary"], 1024)]
                         + [f"{label}: {value}" for label, value in payload["custom_details"].items()])


CHATS = [Slack, Teams, Discord, GoogleChat]
