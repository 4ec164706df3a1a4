"""The SVG flame graph, and the HTML report of an event."""

import json
import unittest

from support import ROOT, WORKLOADS, TestCase, kheat, row
from support.browser import Browser

HOT = ROOT / "tests/fixtures/views/hot.kheat"
MARKUP = "</title><a href=x>]]>&"

browser = None


def setUpModule():
    global browser
    browser = unittest.enterModuleContext(Browser())


class FlameGraph(TestCase):
    def width_of(self, name):
        return browser.box("#flames > g", f"{name}\n")["width"]

    def test_it_has_tops_shares_zooms_and_searches_with_no_other_file(self):
        svg = self.tmp / "flame.svg"
        kheat("--file", HOT, "export", "--by", "module", "--title", MARKUP, "-o", svg)
        top = json.loads(kheat("--file", HOT, "top", "--by", "module", "--json").stdout)
        share = row(top, "via_core")["charged_cores"] / top["matched_cores"]
        browser.open(svg.as_uri())
        self.assertEqual(browser.requests(), [svg.as_uri()])
        self.assertEqual(browser.evaluate("document.querySelector('text').textContent"), MARKUP)
        self.assertAlmostEqual(self.width_of("via_core") / self.width_of("all"), share, delta=0.002)

        browser.click("#flames > g", "via_core\n")
        self.assertAlmostEqual(self.width_of("via_core"), self.width_of("all"), delta=1)
        browser.press("Escape")
        self.assertAlmostEqual(self.width_of("via_core") / self.width_of("all"), share, delta=0.002)

        browser.evaluate("void (window.prompt = () => 'VIA_CORE')")
        browser.press("/")
        found = browser.evaluate("document.getElementById('search').textContent")
        self.assertAlmostEqual(float(found.split(" is in ")[1].split("%")[0]), 100 * share, delta=2)

    def test_the_report_of_an_event_shows_rates_and_no_percentages_of_time(self):
        report = self.tmp / "faults.html"
        kheat("--standalone", "export", "-e", "page-faults", "-o", report, "--", WORKLOADS / "occurs", "faults", 2000)
        browser.open(f"{report.as_uri()}#summary")
        self.assertRegex(browser.text("h1"), "^page-faults on ")
        self.assertRegex(browser.text("#view"), r"[\d.]+K?/s\s+([\d.]+K?/s\s+)?fault\b")
        self.assertNotIn("100% is", browser.text("body"))
        for key in "2345":
            browser.press(key)
            self.assertNotRegex(browser.text("#view"), "NaN|undefined")
