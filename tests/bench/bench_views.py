"""How long the views take to work out, and a report of 100,000 distinct stacks to open."""

import tempfile
import time
from pathlib import Path

from support import BUILD, run
from support.browser import Browser
from support.figures import QUICK, figure

DISTINCT_STACKS = "new Set(data.cellNodes).size"


def seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.html"
        lines = run(BUILD / "bench/queries", report, timeout=120).stdout.splitlines()
        times = {name: [float(each) for each in rest] for name, *rest in map(str.split, lines)}
        for cpus, target in (8, 20), (256, 100):
            for view in "top", "modules", "why", "tree":
                figure(f"{view}, 10 s of {cpus} busy CPUs, in memory", times[f"{view}_{cpus}"], "ms",
                       at_most=target if view == "top" else None)

        with Browser() as browser:
            opens = []
            for _ in range(1 if QUICK else 3):
                opens.append(seconds(lambda: browser.open(report.as_uri() + "#flame")))
            stacks = browser.evaluate(DISTINCT_STACKS)
            assert stacks >= 100_000, stacks
            figure(f"report of {stacks:,} stacks: made in", times["report"], "ms")
            figure("  its size", report.stat().st_size / 1e6, "MB")
            figure("  its flame graph opens in", opens, "s", at_most=2)
            figure("  another view opens in", [seconds(lambda: browser.press(key)) for key in "1345"], "s")
            figure("  a selection applies in", seconds(lambda: browser.click(".lanes .link")), "s")


main()
