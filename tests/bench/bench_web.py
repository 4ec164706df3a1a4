"""`kheat web` in Chromium on a generated week of a 64-CPU host: from a click to the last view painted."""

import tempfile
import time
from datetime import timedelta

from support import Daemon, Workload, usage
from support.browser import Browser
from support.figures import QUICK, figure
from support.web import Web, make_history


def steps(browser, web, story):
    """Each title with its action and its target, in the order of one visit."""
    start, end = story["incident"]
    moment = story["all"][1] - timedelta(minutes=31, seconds=12.5)

    def zoom(seconds):
        half = timedelta(seconds=seconds / 2)
        return lambda: browser.drag_between(moment - half, moment + half)

    def press(title):
        return lambda: browser.click("#toolbar button", title)

    def select(dimension, name):
        browser.evaluate(f"toggle('{dimension}', '{name}')")
        browser.press("1")

    def compare():
        press("Compare")()
        browser.drag_over(0.05, 0.45)

    yield "the first view, of a week", lambda: browser.open(web.address), 1
    yield "zoom to three days", lambda: browser.drag_between(start - timedelta(days=2), end + timedelta(days=1)), 1
    yield "  to ten hours", lambda: browser.drag_between(start - timedelta(hours=5), end + timedelta(hours=4)), 1
    yield "  to an incident of 40 min", lambda: browser.click("#finding .action"), 1
    yield "back to the week", press("All"), 1
    yield "zoom to the last day", press("Last day"), 1
    yield "  to the last hour", press("Last hour"), 1
    for title, seconds in ("20 min", 1200), ("5 min", 300), ("2 min", 120), ("1 min", 60), ("10 s", 10), ("1 s", 0):
        yield f"  to {title}", zoom(seconds), 1
    press("All")()
    yield "select a module in the week", lambda: browser.click(".lanes .link", "xfs"), None
    browser.press("Escape")
    yield "select a process in the week", lambda: select("process", "server-3"), None
    browser.press("Escape")
    compare()
    yield "compare two spans of three days", lambda: browser.drag_over(0.5, 0.95), None
    press("Compare")()
    report = "fetchPart(profilePath('report')).then((response) => response.blob())"
    yield "make the report of the week", lambda: browser.evaluate(report), None
    yield "read every window of the week", lambda: browser.click("#estimate button"), None
    press("All")()
    yield "lanes by process for the week", lambda: browser.click("#timeline .group button", "Processes"), None


def main():
    times, targets = {}, {}
    with tempfile.TemporaryDirectory() as state:
        story = make_history(state, "week")
        with (Workload("waits", "sleep", 1, 3_600_000) as idle, Daemon(pid=idle.pid, state_dir=state) as daemon,
              Web("--socket", daemon.socket) as web, Browser(1440, 1000) as browser):
            daemon.catch_up()
            for _ in range(1 if QUICK else 5):
                for title, action, target in steps(browser, web, story):
                    targets[title] = target
                    began = time.monotonic()
                    action()
                    times.setdefault(title, []).append(time.monotonic() - began)
                    assert browser.evaluate("weights.now.all") > 0 and not browser.texts("[role=alert]"), title
            peak = usage.status_mb(daemon.pid, "VmHWM")
    for title, taken in times.items():
        figure(title, taken, "s", at_most=targets[title])
    figure("kheatd's peak memory", peak, "MB", digits=0)


main()
