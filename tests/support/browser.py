"""Headless Chromium, driven through its DevTools pipe with real mouse and key events."""

import base64
import json
import os
import select
import tempfile
import urllib.parse
from pathlib import Path

from .process import PATIENCE, Process

KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37,
             "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
SHIFT = 8
# The page is painted, and if it is that of `kheat web`, has all that it asked for.
LOADED = """new Promise(function check(done) {
    if (document.body?.dataset.loading === 'true') setTimeout(() => check(done), 5);
    else requestAnimationFrame(() => setTimeout(done));
})"""


class Browser:
    """One tab, which reaches only 127.0.0.1. A script's error fails the step that caused it."""

    def __init__(self, width=1280, height=900):
        self._profile = tempfile.TemporaryDirectory(prefix="kheat-browser-", ignore_cleanup_errors=True)
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        # Chromium reads commands from descriptor 3 and replies on 4. It has no sandbox for root.
        self._process = Process(
            "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", "chromium", "--headless",
            "--remote-debugging-pipe", f"--user-data-dir={self._profile.name}", "--disable-gpu",
            "--no-first-run", "--disable-background-networking", "--disable-component-update",
            "--disable-extensions", "--disable-dev-shm-usage", "--hide-scrollbars",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
            *(["--no-sandbox"] if os.geteuid() == 0 else []), "about:blank",
            stdin=commands, stdout=replies, env={**os.environ, "HOME": self._profile.name})
        os.close(commands)
        os.close(replies)
        self._unread = b""
        self._events = []
        self._last_id = 0
        self._session = {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network", "Log":
            self._call(f"{domain}.enable")
        self._call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.close()
        os.close(self._commands)
        os.close(self._replies)
        self._profile.cleanup()

    def _receive(self):
        while b"\0" not in self._unread:
            ready = select.select([self._replies], [], [], 2 * PATIENCE)[0]
            if not ready or not (more := os.read(self._replies, 1 << 20)):
                raise AssertionError(f"Chromium does not answer:\n{self._process.log()}")
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        method, details = message.get("method"), message.get("params", {})
        if method in ("Runtime.exceptionThrown", "Page.javascriptDialogOpening") or (
                method == "Log.entryAdded" and details["entry"]["level"] == "error"
                and details["entry"]["source"] != "network"):
            raise AssertionError(f"the page failed: {details}")
        if method:
            self._events.append(message)
        return message

    def _call(self, method, **parameters):
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": parameters, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        if "error" in reply:
            raise AssertionError(f"{method}: {reply['error']}")
        return reply["result"]

    def open(self, address):
        """Loads a page afresh, and returns once it is painted."""
        for each in dict.fromkeys(["about:blank", address]):
            self._events.clear()
            self._call("Page.navigate", url=each)
            while not any(event["method"] == "Page.loadEventFired" for event in self._events):
                self._receive()
        self.evaluate(LOADED)

    def reload(self):
        """Loads the page's present address afresh, as a colleague who is sent it would."""
        self.open(self.evaluate("location.href"))

    def back(self):
        self.evaluate("new Promise((done) => { addEventListener('popstate', () => done(), {once: true}); history.back(); })")
        self.evaluate(LOADED)

    def download_to(self, folder):
        self._call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))

    def requests(self):
        """Every address that the page has asked for."""
        return [event["params"]["request"]["url"] for event in self._events
                if event["method"] == "Network.requestWillBeSent"]

    def resize(self, width, height):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                   deviceScaleFactor=1, mobile=False)
        self.evaluate(LOADED)

    def prefer(self, scheme):
        self._call("Emulation.setEmulatedMedia",
                   features=[{"name": "prefers-color-scheme", "value": scheme}])

    def colours_as_seen(self, colours, deficiency):
        """Red, green and blue of each colour, as Chromium simulates a colour vision deficiency."""
        cells = "".join(f'<td style="background:{colour}">' for colour in colours)
        self.open("data:text/html," + urllib.parse.quote(
            f'<body style="margin:0"><table width="{10 * len(colours)}" height="10" cellspacing="0">{cells}'))
        self._call("Emulation.setEmulatedVisionDeficiency", type=deficiency)
        self.evaluate(LOADED)
        picture = self._call("Page.captureScreenshot")["data"]
        self._call("Emulation.setEmulatedVisionDeficiency", type="none")
        return self.evaluate(f"""(async () => {{
            const picture = Object.assign(new Image(), {{src: 'data:image/png;base64,{picture}'}});
            await picture.decode();
            const pen = document.createElement('canvas').getContext('2d');
            pen.drawImage(picture, 0, 0);
            return {json.dumps(colours)}.map((_, i) => [...pen.getImageData(10 * i + 5, 5, 1, 1).data]);
        }})()""")

    def evaluate(self, expression):
        reply = self._call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        if "exceptionDetails" in reply:
            raise AssertionError(f"{expression}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => each.textContent)")

    def clipped(self, selector):
        """The text of each such element that does not fit."""
        return self.evaluate(f"""[...document.querySelectorAll({json.dumps(selector)})]
            .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.textContent)""")

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def choose(self, selector, value):
        """Picks an entry of a list. Its pop-up is no part of the page, so no mouse reaches it."""
        self.evaluate(f"""(() => {{
            const list = document.querySelector({json.dumps(selector)});
            list.value = {json.dumps(value)};
            if (list.selectedIndex < 0) throw new Error('there is no such entry');
            list.dispatchEvent(new Event('change'));
        }})()""")
        self.evaluate(LOADED)

    def drag_over(self, start, end):
        """Drags across the timeline, between two shares of its width."""
        box = self.box("#timeline canvas")
        self.drag(*((box["x"] + min(max(share * box["width"], 1), box["width"] - 1), box["y"] + 60)
                    for share in (start, end)))

    def drag_between(self, start, end):
        """Drags across the timeline, over the steps that hold two datetimes."""
        whole = self.evaluate("timeline.whole")
        self.drag_over(*((1000 * moment.timestamp() - whole["from"]) / (whole["to"] - whole["from"])
                         for moment in (start, end)))

    def box(self, selector, text=""):
        """Where the first such element that holds the text is, once it is scrolled into sight."""
        return self.evaluate(f"""(() => {{
            const found = [...document.querySelectorAll({json.dumps(selector)})]
                .find((each) => each.textContent.includes({json.dumps(text)}));
            found.scrollIntoView({{block: 'nearest'}});
            return found.getBoundingClientRect().toJSON();
        }})()""")

    def _mouse(self, kind, x, y, buttons):
        self._call("Input.dispatchMouseEvent", type=kind, x=x, y=y, buttons=buttons, clickCount=1,
                   button="left" if buttons or kind == "mouseReleased" else "none")

    def hover(self, x, y):
        self._mouse("mouseMoved", x, y, 0)
        self.evaluate(LOADED)

    def drag(self, start, end):
        self._mouse("mouseMoved", *start, 0)
        self._mouse("mousePressed", *start, 1)
        self._mouse("mouseMoved", *end, 1)
        self._mouse("mouseReleased", *end, 0)
        self.evaluate(LOADED)

    def click(self, selector, text=""):
        box = self.box(selector, text)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.drag(middle, middle)

    def press(self, *keys, shift=False):
        for key in keys:
            typed = {"text": key} if len(key) == 1 else ({"text": "\r"} if key == "Enter" else {})
            for kind, extra in ("keyDown", typed), ("keyUp", {}):
                self._call("Input.dispatchKeyEvent", type=kind, key=key, modifiers=SHIFT * shift,
                           windowsVirtualKeyCode=KEY_CODES.get(key, 0), **extra)
        self.evaluate(LOADED)

    def screenshot(self, path):
        self.evaluate(LOADED)
        Path(path).write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))
