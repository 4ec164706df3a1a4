"""`kheat web` in Chromium: over three generated days of a 64-CPU host, a recording and a private daemon."""

import json
import tempfile
import unittest
from datetime import timedelta
from pathlib import Path

from support import ROOT, Daemon, TestCase, Workload, kheat, row, wait_for
from support.browser import Browser
from support.web import Web, make_history

HOT = ROOT / "tests/fixtures/views/hot.kheat"
QUIET = ROOT / "tests/fixtures/views/quiet.kheat"
SHOWN = "[data.coverage.from, data.coverage.to].map((moment) => new Date(moment).toISOString())"
BROKEN = "NaN|undefined|Infinity"

browser = None


def setUpModule():
    global browser
    browser = unittest.enterModuleContext(Browser(1440, 1000))


def cores_by(dimension):
    return browser.evaluate(f"""Object.fromEntries(ranked(weights.now.by.{dimension}).map(
        (key) => [data.columns.{dimension}.titles[key], weights.now.by.{dimension}[key]]))""")


def add_filter(name, value=""):
    browser.choose("#filter-kind", name)
    browser.focus("#filter-value" if value else "#toolbar [type=submit]")
    browser.press(*value, "Enter")


class Days(TestCase):
    @classmethod
    def setUpClass(cls):
        state = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.story = make_history(state, "brief")
        idle = cls.enterClassContext(Workload("waits", "sleep", 1, 3_600_000))
        cls.kheatd = cls.enterClassContext(Daemon(pid=idle.pid, state_dir=state))
        cls.web = cls.enterClassContext(Web("--socket", cls.kheatd.socket))

    def open(self, start=None, end=None, view="summary"):
        browser.open(f"{self.web.address}#{view}" + (f"?range={start:%FT%TZ}..{end:%FT%TZ}" if start else ""))

    def top(self, *arguments):
        start, end = browser.evaluate(SHOWN)
        return self.kheatd.json("top", "--since", start, "--until", end, *arguments)

    def assert_costs_equal_top(self, dimension, *arguments):
        figure = "charged_cores" if dimension == "module" else "self_cores"
        expected = {each["name"]: each[figure] for each in self.top("--by", dimension, *arguments)["rows"]
                    if each[figure] > 0}
        shown = cores_by(dimension)
        self.assertEqual(set(shown), set(expected))
        for name, cores in expected.items():
            self.assertAlmostEqual(shown[name], cores, places=3, msg=name)

    def test_opens_on_the_findings_and_all_of_history(self):
        self.open()
        start, end = self.story["incident"]
        self.assertIn("(3 days)", browser.text("#subtitle"))
        self.assertRegex(browser.text("#finding"), f"(?s)^Alert at .* {start:%H:%M}: hot-module: spinner.*"
                                                   f"The module spinner: 2400% .* to .* {end:%H:%M}")
        self.assertIn("spinner", browser.texts(".lanes .link"))
        browser.focus("#timeline canvas")
        steps = browser.evaluate("overview.steps.map((_, step) => (timeline.point(step), timeline.detail.textContent))")
        for words in "no data", "the host was down", "load spinner", "unload spinner", "alert hot-module", "more events":
            self.assertTrue(any(words in step for step in steps), words)
        browser.click("#timeline .group button", "Subsystems")
        self.assertLessEqual({"filesystem", "network", "drivers"}, set(browser.texts(".lanes .link")))
        self.assertTrue(all(each.startswith(("http://127.0.0.1:", "data:")) for each in browser.requests()))

    def test_an_estimate_says_so_keeps_totals_exact_and_can_be_made_exact(self):
        self.open(self.story["all"][0], self.story["all"][1] - timedelta(hours=40))
        self.assertRegex(browser.text("#estimate"), r"estimated from 64 of \d+ windows")
        for dimension in "module", "subsystem", "syscall":
            self.assert_costs_equal_top(dimension)
        hottest = next(each for each in self.top()["rows"] if each["name"] != "[other]")
        own = f"weights.now.functionSelf[functionWithKey('{hottest['kind']}:{hottest['module']}:{hottest['name']}')]"
        self.assertAlmostEqual(browser.evaluate(own) / hottest["self_cores"], 1, delta=0.05)
        add_filter("--comm", "server-1")
        self.assertNotIn("estimated", browser.text("#finding"))
        self.assertEqual(browser.evaluate("weights.now.samples"), self.top("--comm", "server-1")["matched"])
        browser.back()
        browser.click("#estimate button")
        self.assertNotIn("estimated", browser.text("#finding"))
        self.assertAlmostEqual(browser.evaluate(own), hottest["self_cores"], places=3)

    def test_an_estimate_gives_no_all_clear(self):
        end = self.story["incident"][0]
        self.open(end - timedelta(hours=14), end)
        self.assertRegex(browser.text("#finding"), "^The estimate shows nothing wrong")
        browser.click("#estimate button")
        self.assertRegex(browser.text("#finding"), "^Nothing is wrong")

    def test_dragging_zooms_from_days_to_a_second_and_every_view_follows(self):
        self.open()
        end = self.story["all"][1]
        moment = end - timedelta(seconds=99.5)
        for before, after in (7200, 60), (600, 60), (60, 60), (3, 3), (0, 0):
            browser.drag_between(moment - timedelta(seconds=before), moment + timedelta(seconds=after))
        self.assertIn("(1 s)", browser.text("#subtitle"))
        self.assertEqual(browser.evaluate("weights.now.samples"), self.top()["matched"])
        self.assert_costs_equal_top("module")
        for key in "123456":
            browser.press(key)
            self.assertNotRegex(browser.text("body"), f"spinner|{BROKEN}", key)
        browser.click("#timeline .group button", "CPUs")
        browser.click(".lanes .link", "56 more")
        browser.click(".lanes .link", "CPU 63")
        self.assertEqual(browser.evaluate("weights.now.samples"), self.top("--cpu", 63)["matched"])
        browser.press("Escape")
        browser.click("#toolbar button", "Zoom out")
        self.assertIn("(4 s)", browser.text("#subtitle"))

    def test_of_zooms_that_overtake_each_other_the_last_is_shown(self):
        self.open()
        start, end = (1000 * moment.timestamp() for moment in self.story["incident"])
        browser.evaluate(f"""(async () => {{
            for (const hours of [40, 1, 30, 2, 20, 0]) {{
                showRange({{from: {start}, to: {end} + hours * 3600000}});
                await new Promise((done) => setTimeout(done, hours));
            }}
        }})()""")
        browser.press("1")
        self.assertIn("(40 min)", browser.text("#subtitle"))
        self.assertAlmostEqual(cores_by("module")["spinner"], 24, places=3)

    def test_old_history_says_what_it_lacks(self):
        start, _ = self.story["incident"]
        self.open(start, start + timedelta(minutes=10))
        self.assertIn("one window of 10 min", browser.text("#timeline .detail"))
        self.assertIn("keeps no thread or cpu or pid", browser.text("#limits"))
        self.assertNotIn("CPUs", browser.texts("#timeline .group button"))
        add_filter("--cpu", "3")
        self.assertIn("--cpu", browser.text("#finding"))
        self.assertEqual(browser.text("#view"), "")
        browser.click("#toolbar .chip")
        self.assertIn("spinner", browser.text("#view"))
        self.open(*self.story["outage"])
        self.assertIn("no data", browser.text("#finding"))
        self.assertNotRegex(browser.text("body"), BROKEN)

    def test_an_alert_leads_to_its_time_and_back_returns(self):
        self.open()
        browser.click("#finding .action", "Show its time")
        self.assertIn("(40 min)", browser.text("#subtitle"))
        self.assertAlmostEqual(cores_by("module")["spinner"], 24, places=3)
        browser.click("#toolbar button", "Earlier")
        browser.click("#toolbar button", "Earlier")
        self.assertNotIn("spinner", browser.text("#finding") + browser.text(".columns > .card"))
        for _ in range(3):
            browser.back()
        self.assertIn("(3 days)", browser.text("#subtitle"))

    def test_two_dragged_spans_give_a_diff_which_the_address_holds_and_a_report_saves(self):
        start, end = self.story["incident"]
        self.open(start - timedelta(hours=2), end + timedelta(hours=1))
        browser.click("#toolbar button", "Compare")
        minute = timedelta(minutes=1)
        browser.drag_between(start - 59 * minute, start - minute)
        browser.drag_between(start + minute, end - minute)
        browser.press("5", "/", *"spinner_", "Enter")
        page = [browser.text(part) for part in ("header", "#toolbar", "#finding", "#view")]
        self.assertRegex(page[2], "^spinner .* grew most: from 0.0% to 2400%")
        browser.reload()
        self.assertEqual([browser.text(part) for part in ("header", "#toolbar", "#finding", "#view")], page)
        browser.open(self.saved_report().as_uri())
        self.assertEqual(browser.text("#finding"), page[2])

    def compare(self, before, after):
        end = self.story["all"][1]
        spans = ["..".join(f"{end - timedelta(seconds=ago):%FT%TZ}" for ago in side) for side in (before, after)]
        browser.open(f"{self.web.address}#summary?compare=yes&before={spans[0]}&after={spans[1]}")

    def test_a_comparison_takes_no_folding_for_a_change(self):
        self.compare((300, 180), (120, 80))
        self.assertRegex(browser.text("#finding"), r"changed most is \w+ \([+−]\d\.\d%\)")
        self.compare((3600, 3000), (120, 80))
        self.assertIn("not functions: history has folded", browser.text("#finding"))
        self.assertNotIn("changed most", browser.text("#finding"))

    def test_the_chips_always_say_what_is_shown(self):
        start, end = self.story["incident"]
        self.open(start, end)
        browser.click(".lanes .link", "xfs")
        self.assertIn("Nothing is wrong in what is selected", browser.text("#finding"))
        add_filter("--module", "nvme,overlay")
        self.assertEqual((browser.texts(".chip"), set(cores_by("module"))), (["✕ module nvme,overlay"], {"nvme", "overlay"}))
        browser.click(".lanes .link", "nvme")
        self.assertEqual((browser.texts(".chip"), set(cores_by("module"))), (["✕ nvme"], {"nvme"}))
        browser.open(f"{self.web.address}#code?cpu=3&function=module:gone:f")
        browser.click("#finding .action", "Let go of the selection")
        self.assertIn("module:gone:f has no code with samples here", browser.text("#view"))

    def saved_report(self):
        browser.download_to(self.tmp)
        browser.click("#save")
        [saved] = wait_for(lambda: list(self.tmp.glob("kheat-*.html")), "the report")
        self.assertNotIn(self.web.token, saved.read_text())
        return saved

    def test_filters_and_selections_have_the_figures_of_top(self):
        start, _ = self.story["incident"]
        self.open(start - timedelta(hours=2), start + timedelta(hours=2))
        add_filter("--comm", "server-1*")
        add_filter("--kernel")
        self.assert_costs_equal_top("module", "--comm", "server-1*", "--kernel")
        browser.click(".lanes .link", "xfs")
        browser.click('#view .link[title="Show only server-12"]')
        self.assertEqual(browser.evaluate("weights.now.samples"),
                         self.top("--comm", "server-12", "--module", "xfs")["matched"])
        add_filter("--subsystem", "<b>nets")
        self.assertRegex(browser.text("#finding"), r'(?s)^"<b>nets" is not a subsystem.*network')

    def test_a_saved_report_of_days_has_its_alert_gap_and_loads_apart(self):
        start, _ = self.story["incident"]
        self.open(start - timedelta(hours=1), start + timedelta(hours=43, minutes=30))
        browser.open(self.saved_report().as_uri())
        self.assertEqual([each for each in browser.requests() if each.startswith("http")], [])
        self.assertRegex(browser.text("#finding"), "^Alert at .*spinner")
        self.assertIn("3 h of the range has no data", browser.text("#limits"))
        groups = browser.evaluate("""(() => {
            const pen = timeline.canvas.getContext('2d');
            return groupMarks(pen, marksIn(stepsIn(overview, null)).filter(({kind}) => kind !== 'alert'),
                              (moment) => timeline.x(moment), timeline.canvas.clientWidth)
                .map(({x, text, marks}) => [x, x + pen.measureText(text).width, marks.length]);
        })()""")
        self.assertEqual(sum(count for *_, count in groups), 123)
        for (_, end, _), (following, *_) in zip(groups, groups[1:]):
            self.assertLess(end, following)
        browser.drag_over(0.3, 0.4)
        self.assertNotIn("Alert", browser.text("#finding"))

    def test_a_report_of_many_cpus_says_what_detail_it_dropped(self):
        end = self.story["all"][1]
        span = ["--since", (end - timedelta(seconds=120)).isoformat(), "--until", end.isoformat()]
        self.kheatd.kheat("export", *span, "-o", self.tmp / "busy.html")
        browser.open((self.tmp / "busy.html").as_uri())
        self.assertRegex(browser.text("#limits"), "To keep this page small, CPUs.* are not told apart")
        self.assertNotIn("CPUs", browser.texts("#timeline .group button"))
        self.assertEqual(browser.evaluate("weights.now.samples"), self.kheatd.json("top", *span)["matched"])

    def test_nothing_is_clipped_or_overflows_at_any_width(self):
        self.addCleanup(browser.resize, 1440, 1000)
        self.open()
        for width in 1024, 1440, 1920:
            browser.resize(width, 900)
            self.assertEqual(browser.evaluate("document.documentElement.scrollWidth"), width)
            self.assertEqual([text for text in browser.clipped("td, .link, button") if len(text) <= 20], [])


class OtherSources(TestCase):
    def test_any_function_of_a_recording_is_annotated(self):
        top = json.loads(kheat("--file", HOT, "top", "--kernel", "--json").stdout)["rows"]
        rare = [each for each in top if each["self"] > 0][14]
        with Web("--file", HOT, "--kernel") as web:
            browser.open(web.address)
            self.assertNotIn("Live", browser.texts("#toolbar button"))
            self.assertEqual(browser.texts("#toolbar .chip"), ["✕ kernel"])
            browser.press("6", "/", *rare["name"])
            browser.click(f'#view .link[title="{rare["name"]}"]')
            counts = browser.texts(".instructions td:nth-child(2)")
            self.assertEqual(sum(int(count or 0) for count in counts), rare["self"])
            self.assertRegex(browser.text(".instructions"), r"\b(mov|push|call)\b")
            browser.choose("#measure", "--measure=waits")
            self.assertIn("were not traced", browser.text("#finding"))

    def test_several_hosts_are_shown_together_and_one_can_be_chosen(self):
        with Web("--file", f"calm={QUIET}", "--file", f"hot={HOT}") as web:
            browser.open(web.address)
            self.assertIn("via_core, on hot", browser.text("#finding"))
            browser.click("#timeline .group button", "Hosts")
            browser.click(".lanes .link", "hot")
            self.assertEqual(browser.text("h1"), "CPU profile on hot")
            top = json.loads(kheat("--file", HOT, "top", "--by", "module", "--json").stdout)
            self.assertAlmostEqual(cores_by("module")["via_core"], row(top, "via_core")["charged_cores"], places=3)

    def test_live_follows_a_private_daemon_and_names_stay_text(self):
        markup = "<img src=x>\"&'"
        odd = self.workload("odd_names", markup)
        with Web("--standalone", "--pid", odd.pid) as web:
            browser.open(web.address)
            self.assertEqual(browser.texts("#toolbar [aria-pressed=true]"), ["Live"])
            self.assertEqual(browser.texts("[role=alert]"), [])
            browser.click("#timeline .group button", "Threads")
            wait_for(lambda: any(markup in text for text in browser.texts(".lanes .link")), "the thread's lane")
            seen = browser.evaluate("data.coverage.to")
            browser.press("3")
            wait_for(lambda: browser.evaluate("data.coverage.to") > seen, "a later second")
            browser.focus("#timeline canvas")
            browser.press("Home", "ArrowRight", shift=True)
            browser.press("2")
            browser.focus(".flame")
            browser.press("ArrowDown")
            frame, seen = browser.evaluate("[flameGraph.cursorPath, data.coverage.to]")
            wait_for(lambda: browser.evaluate("data.coverage.to") > seen, "a later second, after a mark was left")
            self.assertEqual(browser.evaluate("hashedPathTo(flameGraph.cursor)"), frame)
            for key in "123456":
                browser.press(key)
                self.assertNotRegex(browser.text("body"), BROKEN, key)
                self.assertEqual(browser.evaluate("[document.images.length, document.scripts.length]"), [0, 2])
            self.assertIn("</script><img src=x onerror=alert(1)>", browser.text("#view"))
            browser.click("#toolbar button", "Live")
            self.assertRegex(browser.evaluate("location.hash"), r"^#code\?range=")
        browser.click("#toolbar button", "All")
        self.assertIn("Cannot reach kheat web", browser.text("#finding"))

    def test_waits_and_events_that_were_recorded_can_be_chosen(self):
        recording = self.tmp / "traced.kheat"
        kheat("--standalone", "record", "--trace", "latency", "--event", "page-faults", "-o", recording, "--",
              "/usr/bin/python3", "-c", "import os; os.system('sleep 0.1'); bytearray(1 << 24)")
        with Web("--file", recording) as web:
            browser.open(web.address)
            browser.choose("#measure", "--event=page-faults")
            self.assertRegex(browser.text("#finding"), r"costs most: [\d.]+K?/s")
            browser.choose("#measure", "--measure=waits")
            self.assertRegex(browser.text("#finding"), r"^The main cause is")
            self.assertIn("Why threads waited", browser.text("#view"))
