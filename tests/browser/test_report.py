"""The HTML report, of recordings that tests/pictures/make took in a guest, and of a live run."""

import itertools
import json
import math
import re
import tempfile
import unittest
from pathlib import Path

from support import ROOT, WORKLOADS, TestCase, kheat, row
from support.browser import Browser

# The machine before via_core is loaded and, after a gap, from its load to after its unload.
QUIET = ROOT / "tests/fixtures/views/quiet.kheat"
HOT = ROOT / "tests/fixtures/views/hot.kheat"
BOTH = ["--file", QUIET, "--file", HOT]

MARKUP_SYMBOL = "</script><img src=x onerror=alert(1)>"
MARKUP_THREAD = "<img src=x>\"&'"

browser = None


def setUpModule():
    global browser
    browser = unittest.enterModuleContext(Browser())


def percent(cores):
    return f"{100 * cores:.1f}%"


def recorded(*arguments):
    return json.loads(kheat(*BOTH, "--json", *arguments).stdout)


class Report(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.file = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "report.html"
        kheat(*BOTH, "export", "-o", cls.file)

    def open(self, view="summary"):
        browser.open(f"{self.file.as_uri()}#{view}")

    def test_leads_with_what_is_wrong_and_loads_nothing(self):
        self.open()
        why = recorded("why")
        worst = why["rows"][0]
        self.assertRegex(browser.text("#finding"),
                         rf"^{why['summary']}\s+{worst['title']}: {percent(worst['cores'])}")
        self.assertNotIn("costs most", browser.text("#finding"))
        for text in worst["summary"], worst["advice"], " ".join(worst["command"]):
            self.assertIn(text, browser.text("#view > .card"))
        self.assertEqual([each for each in browser.requests() if not each.startswith(("file:", "data:"))], [])

    def test_a_finding_leads_to_the_flame_graph_of_its_time(self):
        self.open()
        browser.click(".facts .link", "flame graph")
        self.assertEqual(browser.evaluate("state.view"), "flame")
        self.assertRegex(browser.text("#finding"), "^via_core .* costs most")

    def test_figures_equal_those_of_top(self):
        self.open("callers")
        for function in recorded("top", "--limit", "3")["rows"]:
            self.assertRegex(browser.text("#view"), r"\s+".join(map(re.escape, [
                percent(function["self_cores"]), percent(function["total_cores"]), function["name"]])))

    def test_dragging_a_span_filters_every_view(self):
        self.open()
        box = browser.box("#timeline canvas")
        browser.drag((box["x"] + 2, box["y"] + 40), (box["x"] + box["width"] / 5, box["y"] + 40))
        self.assertIn(" to ", browser.text("#selection"))
        self.assertNotIn("via_core", browser.text("#finding"))
        for key in "1345":
            browser.press(key)
            self.assertNotIn("via_core", browser.text("#view"), key)
        browser.press("2", "/", *"via_core", "Enter")
        self.assertIn("Found in 0.0%", browser.text("#matched"))
        browser.press("Escape", "Escape", "5")
        self.assertIn("via_core", browser.text("#view"))

    def test_choosing_a_thread_gives_the_figures_of_that_filter(self):
        self.open()
        browser.click("#timeline .group button", "Threads")
        browser.click(".lanes .link", "mixed")
        cores = recorded("top", "--comm", "mixed")["matched_cores"]
        self.assertIn(f"out of {percent(cores)} in all", browser.text("#finding"))

    def test_timeline_tells_idle_from_a_gap_and_marks_loads(self):
        self.open()
        browser.click("#timeline .group button", "CPUs")
        self.assertRegex(browser.text(".lanes"), r"CPU 1\s+[\d.]+%, \d+% idle")
        self.assertNotRegex(browser.text("body"), r"swapper|process 0|idle \(0\)")
        browser.evaluate("document.querySelector('#timeline canvas').focus()")
        browser.press("Home")
        steps = []
        for _ in range(browser.evaluate("data.steps.length")):
            steps.append(browser.text("#timeline .detail"))
            browser.press("ArrowRight")
        for words in "no data", " load via_core", " unload via_core":
            self.assertTrue(any(words in step for step in steps), f"{words} in {steps}")

    def test_keyboard_selects_a_span(self):
        self.open()
        browser.evaluate("document.querySelector('#timeline canvas').focus()")
        browser.press("Home")
        browser.press("ArrowRight", "ArrowRight", shift=True)
        browser.press("Enter")
        self.assertEqual(browser.evaluate("stepsIn(data, state.span)"), [0, 2])

    def test_flame_graph_zooms_by_mouse_and_keyboard_and_searches(self):
        self.open("flame")
        box = browser.box(".flame")
        browser.drag(*[(box["x"] + 5, box["y"] + 28)] * 2)
        self.assertIn("Whole graph", browser.text("#view"))
        root = recorded("tree", "--depth", "1")["rows"][0]
        self.assertRegex(browser.text(".flame-detail"), f"^{root['name']} .*{percent(root['total_cores'])}")
        browser.press("Escape")
        self.assertNotIn("Whole graph", browser.text("#view"))
        browser.press("ArrowDown", "Enter")
        self.assertIn("Whole graph", browser.text("#view"))
        browser.press("/", *"via_core_thr")
        self.assertIn(percent(row(recorded("top"), "via_core_thread")["total_cores"]),
                      browser.text("#matched"))

    def test_trees_open_by_keyboard_and_lead_to_callers(self):
        self.open("bottom-up")
        self.assertIn("via_core_checksum", browser.text("#view"))
        browser.evaluate("document.querySelector('#view [tabindex=\"0\"]').focus()")
        browser.press("ArrowLeft")
        self.assertNotIn("via_core_thread", browser.text("#view"))
        browser.press("ArrowRight", "ArrowDown", "c")
        self.assertRegex(browser.text("#view"), r"(?s)Callers.*via_core_thread.*Callees.*crc32")

    def test_code_adds_up_to_the_function_and_follows_the_selection(self):
        self.open("code")
        samples = """[...document.querySelectorAll('.instructions td:nth-child(2)')]
                     .reduce((sum, cell) => sum + Number(cell.textContent.replace(',', '')), 0)"""
        self.assertEqual(browser.evaluate(samples), recorded("top")["rows"][0]["self"])
        browser.click("#timeline .group button", "CPUs")
        browser.click(".lanes .link", "CPU 0")
        name = browser.text("#view tr.current .link")
        self.assertEqual(browser.evaluate(samples), row(recorded("top", "--cpu", "0"), name)["self"])

    def test_follows_the_dark_setting_and_its_button(self):
        self.addCleanup(browser.prefer, "light")
        browser.prefer("dark")
        self.open()
        background = "getComputedStyle(document.body).backgroundColor"
        dark = browser.evaluate(background)
        browser.click("#theme")
        self.assertLess(*(int(re.search(r"\d+", each)[0]) for each in (dark, browser.evaluate(background))))

    def test_colours_stay_apart_for_colour_blind_readers(self):
        self.open()
        fills = browser.evaluate("[KERNEL_PAINT, USER_PAINT, OTHER_MODULE_PAINT, ...MODULE_PAINTS]"
                                 ".map((paint) => paint.fill)")
        for deficiency in "protanopia", "deuteranopia", "tritanopia":
            seen = dict(zip(fills, browser.colours_as_seen(fills, deficiency)))
            for one, other in itertools.combinations(fills, 2):
                with self.subTest(deficiency, one=one, other=other):
                    self.assertGreater(math.dist(seen[one], seen[other]), 40)


class OtherReports(TestCase):
    def test_diff_says_what_grew(self):
        kheat("diff", "--before", QUIET, "--after", HOT, "-o", self.tmp / "diff.html")
        browser.open((self.tmp / "diff.html").as_uri())
        self.assertRegex(browser.text("#finding"), r"^via_core .* grew most: from 0.0% to")
        self.assertIn("shrank", browser.text("#view .legend"))
        for key in "1345":
            browser.press(key)
            self.assertRegex(browser.text("#view"), r"0.0%\s+[\d.]+%\s+\+[\d.]+%", key)

    def test_filter_that_matches_nothing_gives_a_page_that_says_so(self):
        kheat(*BOTH, "export", "--comm", "nobody", "-o", self.tmp / "empty.html")
        browser.open((self.tmp / "empty.html").as_uri())
        browser.press(*"123456")
        self.assertIn("No sample", browser.text("#finding"))

    def test_waits_lead_with_their_cause_and_say_nothing_of_cpu_time(self):
        reader = self.workload("waits", "pipe", 100_000, 20)
        kheat("--standalone", "export", "--off-cpu", "--pid", reader.pid, "--for", "1s",
              "-o", self.tmp / "waits.html")
        browser.open((self.tmp / "waits.html").as_uri())
        self.assertRegex(browser.text("h1"), "^Waits")
        self.assertRegex(browser.text("#finding"), r"^The main cause is .pipe., in the process waits: [\d.]+ m?s in \d+ waits")
        browser.press("2", "/", *"be_fed", "Enter")
        self.assertNotIn("Found in 0.0%", browser.text("#matched"))
        self.assertRegex(browser.text("#limits"), r"\d waits, and \d+ more for a CPU: none lost")
        browser.press("Escape")
        for key in "12345":
            browser.press(key)
            self.assertNotRegex(browser.text("body"), r"NaN|undefined|[Cc]ontexts?\b|ottest|is one CPU", key)

    def test_subsystems_calls_and_builtins_have_the_figures_of_top_and_can_be_chosen(self):
        source = ["--file", self.tmp / "writes.kheat"]
        kheat("--standalone", "--frequency", 999, "record", "--for", "1s", "-o", source[1], "--",
              "sh", "-c", 'exec 3>"$0"; while :; do echo x >&3; done', self.tmp / "file")
        kheat(*source, "export", "-o", self.tmp / "writes.html")
        browser.open((self.tmp / "writes.html").as_uri())
        top = {by: json.loads(kheat(*source, "top", "--by", by, "--json").stdout)
               for by in ("subsystem", "syscall", "module")}
        costs = [(each["name"], each["self_cores"]) for by in ("subsystem", "syscall")
                 for each in top[by]["rows"][:2]]
        self.assertTrue(costs)
        # Only where the file system is built in.
        costs += [(each["name"], each["charged_cores"]) for each in row(top["module"], "vmlinux")["parts"][:1]]
        for name, cores in costs:
            browser.click(f'.columns .link[title="Show only {name}"]')
            self.assertIn(name, browser.text("#selection"))
            self.assertAlmostEqual(browser.evaluate("weights.now.all"), cores, places=3)
            browser.press("Escape")

    def test_a_script_has_its_files_and_lines_as_text(self):
        script = self.tmp / "<img src=x>.py"
        script.write_text("def knead():\n    for i in range(99999): pass\nwhile True:\n    knead()\n")
        daemon = self.daemon("--frequency", 999, pid=self.spawn("/usr/bin/python3", script).pid)
        daemon.wait_until(lambda: daemon.json("top", "--for", "200ms", "--function", "knead")["matched"], "knead")
        daemon.kheat("export", "--function", "knead", "-o", self.tmp / "bake.html")
        browser.open((self.tmp / "bake.html").as_uri() + "#callers")
        browser.click("#view .link", "knead")
        for text in f"knead ({script}:1)", f"<module> ({script.name}:4)", f"knead ({script.name}:2)":
            self.assertIn(text, browser.text("#view"))
        browser.press("2")
        self.assertIn("scripts", browser.text("#view .legend"))
        for key in "123456":
            browser.press(key)
            self.assertNotRegex(browser.text("body"), "NaN|undefined", key)
            self.assertEqual(browser.evaluate("document.images.length"), 0)

    def test_markup_in_names_stays_text_in_every_view(self):
        kheat("--standalone", "--frequency", 999, "export", "--for", "1s", "--title", MARKUP_SYMBOL,
              "-o", self.tmp / "odd.html", "--", WORKLOADS / "odd_names", MARKUP_THREAD)
        browser.open((self.tmp / "odd.html").as_uri())
        browser.click("#timeline .group button", "Threads")
        browser.click(".lanes .link", MARKUP_THREAD)
        self.assertIn(MARKUP_THREAD, browser.text("#selection"))
        self.assertEqual(browser.text("h1"), MARKUP_SYMBOL)
        for key in "123456":
            browser.press(key)
            self.assertIn(MARKUP_SYMBOL, browser.text("#finding" if key == "2" else "#view"), key)
            self.assertEqual(browser.evaluate("[document.images.length, document.scripts.length]"), [0, 2])
