"""Ordinary jobs in the HTML report, each to its end: sharing a view, searching, selecting, resizing."""

import json
import re
import tempfile
import unittest
from pathlib import Path

from support import ROOT, WORKLOADS, TestCase, kheat, row
from support.browser import Browser

QUIET = ROOT / "tests/fixtures/views/quiet.kheat"
HOT = ROOT / "tests/fixtures/views/hot.kheat"
BOTH = ["--file", QUIET, "--file", HOT]
FOCUSED = "document.activeElement"

browser = None


def setUpModule():
    global browser
    browser = unittest.enterModuleContext(Browser())


def share_found():
    return float(re.search(r"Found in <?([\d.]+)%", browser.text("#matched"))[1])


class Recorded(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        kheat(*BOTH, "export", "-o", cls.folder / "report.html")
        kheat("diff", "--before", QUIET, "--after", HOT, "-o", cls.folder / "diff.html")

    def open(self, view, file="report.html"):
        browser.open(f"{(self.folder / file).as_uri()}#{view}")

    def zoom_to(self, function):
        browser.press("/", *function, "Enter", "Enter")
        self.assertRegex(browser.text(".flame-detail"), f"^{function}")

    def test_a_diff_shows_names_and_figures_whole_at_every_width(self):
        self.addCleanup(browser.resize, 1280, 900)
        self.open("summary", "diff.html")
        for width in 1024, 1240, 1280, 1420, 1440, 1536, 1920:
            browser.resize(width, 900)
            for key in "15":
                with self.subTest(width=width, view=key):
                    browser.press(key)
                    self.assertIn("via_core", browser.texts("#view td"))
                    self.assertEqual([text for text in browser.clipped("#view td, #view td .link")
                                      if len(text) <= 20], [])

    def test_the_address_holds_the_whole_view(self):
        self.open("flame")
        browser.drag_over(0.5, 1)
        browser.click("#timeline .group button", "Processes")
        browser.click(".lanes .link", "via_core")
        self.zoom_to("via_core_thread")
        flame = browser.text("main")
        browser.click("#view button", "Callers and callees")
        browser.click("#view .link", "via_core_checksum")
        callers = browser.text("main")
        self.assertEqual(browser.text("#view [data-home]"), "via_core_checksum")
        browser.back()
        browser.back()
        self.assertEqual(browser.text("#view"), flame[flame.index("Whole graph"):])
        address = browser.evaluate("location.href")
        browser.click("#view button", "Callers and callees")
        browser.click("#view .link", "via_core_checksum")
        browser.reload()
        for part in "#finding", "#selection", "#view", ".lanes":
            self.assertIn(browser.text(part), callers)
        browser.open(address)
        self.assertRegex(browser.text(".flame-detail"), "^via_core_thread")
        self.assertEqual(browser.evaluate("searchBox.value"), "via_core_thread")

    def test_an_address_that_does_not_fit_still_gives_a_page(self):
        self.open("callers?function=module:gone:f&span=x..y&zoom=abcdefg&lanes=z&more-lanes=-1&branches=%")
        self.assertIn("module:gone:f is on no stack here", browser.text("#view"))
        self.open("nothing?module=%3Cimg%20src%3Dx%3E&span=2001-01-01..2001-01-02")
        self.assertIn("<img src=x>", browser.text("#selection"))
        self.assertIn("no data", browser.text("#finding"))
        for key in "123456":
            browser.press(key)
            self.assertNotRegex(browser.text("body"), "NaN|undefined|Infinity", key)

    def test_a_search_gives_its_share_of_what_is_shown(self):
        self.open("flame")
        top = json.loads(kheat(*BOTH, "top", "--json").stdout)
        inner, outer = (row(top, name)["total_cores"] for name in ("via_core_checksum", "via_core_thread"))
        browser.press("/", *"via_core_checksum")
        self.assertAlmostEqual(share_found(), 100 * inner / top["matched_cores"], delta=0.1)
        browser.press("Escape")
        self.zoom_to("via_core_thread")
        browser.focus("#tabs button")
        browser.press("Escape", "/", *"via_core_checksum")
        self.assertAlmostEqual(share_found(), 100 * inner / outer, delta=0.1)

    def test_a_drag_over_everything_keeps_every_event(self):
        kheat("--file", HOT, "export", "-o", self.folder / "hot.html")
        self.open("summary", "hot.html")
        events = browser.texts("#view tr:has(.link[title='Show its time'])")
        self.assertTrue(any("load" in event and "unload" not in event for event in events), events)
        browser.drag_over(0, 1)
        self.assertIn(" to ", browser.text("#selection"))
        self.assertEqual(browser.texts("#view tr:has(.link[title='Show its time'])"), events)

    def test_code_leads_with_what_ran_in_the_selected_span(self):
        self.open("code")
        self.assertIn("crc32", browser.text("#view tr.current"))
        browser.drag_over(0, 0.2)
        self.assertNotIn("crc32", browser.text("#view"))
        shares = [float(text.strip("<%")) for text in browser.texts(".listing > :first-child .figure.share")]
        self.assertTrue(shares)
        self.assertEqual(shares, sorted(shares, reverse=True))

    def test_open_branches_outlast_a_resize_a_theme_a_selection_and_a_reload(self):
        self.addCleanup(browser.resize, 1280, 900)
        self.open("top-down")
        browser.click("#view tr[aria-expanded=true]")
        for _ in range(3):
            browser.click("#view tr:not(:first-child)[aria-expanded=false]")
        rows = browser.texts("#view .code")
        self.assertGreater(len(browser.texts("#view tr[aria-expanded=true]")), 1)
        browser.resize(1100, 800)
        browser.click("#theme")
        browser.drag_over(0, 1)
        self.assertEqual(browser.texts("#view .code"), rows)
        browser.reload()
        self.assertEqual(browser.texts("#view .code"), rows)

    def test_a_search_in_top_down_has_one_root_for_each_function(self):
        self.open("top-down")
        name = browser.evaluate("""(() => {
            const calls = data.functionNames.map(() => 0);
            nodesWhere((node) => data.outermost[node] === 1).forEach((node) => calls[data.nodeFunctions[node]]++);
            return data.functionNames[ranked(calls)[0]];
        })()""")
        browser.press("/", *name)
        self.assertEqual(browser.texts("#view tr[aria-level='1'] .code").count(name), 1)
        total = row(json.loads(kheat(*BOTH, "top", "--json").stdout), name)["total_cores"]
        self.assertIn(f"{100 * total:.1f}%", browser.text("#view"))

    def test_the_focus_stays_in_the_view(self):
        self.open("flame")
        self.zoom_to("via_core_thread")
        browser.press("c")
        self.assertEqual(browser.evaluate(f"{FOCUSED}.textContent"), "via_core_thread")
        browser.press("2")
        browser.focus("#view .group button")
        browser.press("Enter")
        self.assertNotIn("Whole graph", browser.text("#view"))
        self.assertEqual(browser.evaluate(f"{FOCUSED}.className"), "flame")
        browser.press("3", "ArrowDown", "c")
        self.assertEqual(browser.evaluate(f"{FOCUSED}.tagName"), "H2")

    def test_n_goes_from_hit_to_hit(self):
        self.open("flame")
        browser.press("/", *"via_core_", "Enter")
        seen = [browser.text(".flame-detail")]
        for key in "nN":
            browser.press(key)
            seen.append(browser.text(".flame-detail"))
        self.assertTrue(all(text.startswith("via_core_") for text in seen), seen)
        self.assertEqual([seen[0] == text for text in seen], [True, False, True])
        for view in "1345":
            browser.press(view, "n")
            self.assertIn("via_core_", browser.evaluate(f"{FOCUSED}.textContent"), view)


class Live(TestCase):
    def report(self, *arguments):
        recording = self.tmp / "run.kheat"
        kheat("--standalone", "--frequency", 999, "record", "-o", recording, *arguments)
        return ["--file", recording]

    def open(self, source, *arguments, view="summary"):
        kheat(*source, "export", "-o", self.tmp / "run.html", *arguments)
        browser.open(f"{(self.tmp / 'run.html').as_uri()}#{view}")

    def test_processes_of_one_name_are_selected_together(self):
        source = self.report("--", "sh", "-c", "for i in 1 2 3 4 5; do "
                             "dd if=/dev/zero of=/dev/null bs=1 count=200000 2>/dev/null & done; wait")
        self.open(source)
        self.assertEqual(len([text for text in browser.texts("#view .link") if text.startswith("dd (")]), 5)
        browser.click("#timeline .group button", "Processes")
        browser.click(".lanes .link", "dd")
        cores = json.loads(kheat(*source, "top", "--comm", "dd", "--json").stdout)["matched_cores"]
        self.assertAlmostEqual(browser.evaluate("weights.now.all"), cores, places=3)

    def test_names_in_brackets_are_searched_as_text(self):
        # Code that a process generates and gives no name.
        script = ("import ctypes, mmap, sys, time\n"
                  "page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)\n"
                  "x86 = bytes.fromhex('b9000010 00ffc9 75fc c3')\n"
                  "arm = bytes.fromhex('0002a052 00040071 e1ffff54 c0035fd6')\n"
                  "page.write(arm if 'aarch64' in sys.implementation._multiarch else x86)\n"
                  "spin = ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))\n"
                  "while time.process_time() < 0.4: spin(); sum(range(100000))\n")
        source = self.report("--", "/usr/bin/python3", "-c", script)
        self.open(source, view="flame")
        # The code's module is [jit], and its function [unknown].
        top = json.loads(kheat(*source, "top", "--json").stdout)
        for name, field in ("[jit]", "module"), ("[unknown]", "name"):
            cores = sum(each["total_cores"] for each in top["rows"] if each[field] == name)
            self.assertGreater(cores, 0)
            browser.press("/", *name)
            self.assertAlmostEqual(share_found(), 100 * cores / top["matched_cores"], delta=3)
            browser.press("Escape")

    def test_waits_have_lengths_and_causes_and_count_once(self):
        source = self.report("--trace", "latency", "--", WORKLOADS / "waits", "pipe", 2, 300)
        latency = json.loads(kheat(*source, "latency", "--comm", "waits", "--json").stdout)
        blocked, queued = (sum(each["count"] for each in latency["rows"] if each["kind"] == kind)
                           for kind in ("blocked", "run_queue"))
        pipe = row(latency, cause="pipe")
        self.open(source, "--off-cpu", "--comm", "waits")
        # --comm also selects the thread that feeds the pipe, whose sleeps are not waits.
        self.assertRegex(browser.text("#finding"),
                         f'^The main cause is "pipe", .*: {pipe["total_ms"]:.0f} ms in {pipe["count"]} wait')
        self.assertRegex(browser.text("#view > .card"), rf"(?s)^Why threads waited.*pipe\s+waits \(\d+\)\s+{pipe['count']}\s")
        self.assertRegex(browser.text("#limits"), f"^{blocked} waits?, and {queued} more for a CPU")
        browser.press("2", "/", *"pipe_read", "Enter")
        self.assertRegex(browser.evaluate("flameGraph.label(flameGraph.cursor)"), r"pipe_read  [\d.]+ ms$")
        browser.press("Escape", "3")
        self.assertRegex(browser.text("#view tbody tr"), r"^[\d.]+ ms")
        browser.click("#timeline .group button", "CPUs")
        self.assertRegex(browser.text(".lanes"), r"CPU \d+\s+[\d.]+%")
        self.assertNotRegex(browser.text("body"), "Infinity|NaN")

    def test_waits_have_whole_user_stacks(self):
        daemon = self.daemon(pid=self.workload("waits", "pipe", 100_000, 20).pid, config='trace.always = ["latency"]')
        # Only the first waits in a file come before its unwind table.
        daemon.wait_until(lambda: all("[truncated]" not in stack for stack, _ in daemon.stacks("--off-cpu", "--for", "1s")),
                          "whole stacks")
        self.open(["--socket", daemon.socket], "--off-cpu", "--function", "be_fed", "--for", "1s", view="top-down")
        self.assertEqual(browser.texts("#view tr[aria-level='1'] .code"), ["_start"])
        self.assertIn("read_one", browser.texts("#view .code"))


class SeveralHosts(TestCase):
    def test_hosts_have_lanes_findings_and_the_figures_of_top(self):
        source = ["--file", f"calm={QUIET}", "--file", f"<b>hot={HOT}"]
        kheat(*source, "export", "-o", self.tmp / "fleet.html")
        browser.open((self.tmp / "fleet.html").as_uri())
        self.assertEqual(browser.text("h1"), "CPU profile on <b>hot and calm")
        self.assertRegex(browser.text("#finding"), r"(?s)^There are findings on . of 2 hosts.*via_core, on <b>hot")
        self.assertIn("cover different times", browser.text("#limits"))
        self.assertEqual(browser.texts("#timeline .group button")[-2:], ["Processes", "Hosts"])
        browser.click("#timeline .group button", "Hosts")
        browser.click(".lanes .link", "calm")
        top = json.loads(kheat(*source, "top", "--host", "calm", "--json").stdout)
        self.assertEqual(browser.evaluate("weights.now.samples"), top["matched"])
        self.assertNotIn("via_core", browser.text(".columns > .card"))
