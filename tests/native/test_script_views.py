"""A Python program's frames in each view, as the client prints them."""

import json
import os
import re
import tempfile
from pathlib import Path

from support import KHEAT, Daemon, Process, TestCase, kheat, row, run
from support.terminal import Terminal

BAKE = """\
import os, threading, time
import oven.run, mixer.run

def knead():
    total = 0
    for i in range(20000): total += i * i  # \033[31m hot

def draw():
    for _ in range(10):
        os.urandom(100000)

def rest():
    while True:
        time.sleep(0.2)

threading.Thread(target=rest, daemon=True).start()
odd = {}
exec(compile("def odd():\\n for i in range(50000): pass", "a;b\\033[2J<img src=x>.py", "exec"), odd)
while True:
    knead()
    draw()
    oven.run.run()
    mixer.run.run()
    odd["odd"]()
"""

RUN = """\
def run():
    for i in range(50000): pass
"""


class Bakery(TestCase):
    """One range of a program with two functions called run, and a file with an odd name."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="kheat-test-")))
        cls.script = cls.folder / "bake.py"
        cls.script.write_text(BAKE)
        for package in "oven", "mixer":
            (cls.folder / package).mkdir()
            (cls.folder / package / "run.py").write_text(RUN)
        cls.python = cls.enterClassContext(Process("/usr/bin/python3", "-B", cls.script))
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 999, pid=cls.python.pid))
        cls.kheatd.wait_until(cls.has_sampled_all, "samples in every function")

    @classmethod
    def has_sampled_all(cls):
        top = cls.kheatd.json("top", "--for", "1s")
        cls.range = ["--since", top["from"], "--until", top["to"]]
        cls.top = cls.kheatd.json("top", *cls.range)
        return sorted(each["name"] for each in cls.top["rows"] if each["total"] >= 10
                      and each["name"] in ("knead", "draw", "run", "odd")) == ["draw", "knead", "odd", "run", "run"]

    def text(self, *arguments, **options):
        return self.kheatd.kheat(*arguments, *self.range, **options).stdout

    def test_top_tells_functions_of_one_name_apart(self):
        knead = row(self.top, "knead")
        self.assertEqual((knead["kind"], knead["file"], knead["line"]), ("python", str(self.script), 4))
        text = self.text("top", "--limit", 0)
        for title in "knead (bake.py:4)", "run (oven/run.py:1)", "run (mixer/run.py:1)":
            self.assertIn(title, text)
        self.assertEqual(self.kheatd.json("top", "--function", "knead", *self.range)["matched"], knead["total"])

    def test_kernel_work_leads_to_the_line_that_asks_for_it(self):
        call = ["--syscall", "getrandom"]
        self.assertRegex(self.text("top", "--by", "line", *call), r"CHARGED.*\n.*% +bake\.py:10 +draw ")
        called_from = rf"CALLED FROM\n.*% +draw \({self.script}:10\)"
        self.assertRegex(self.text("tree", "--limit", 1, *call), called_from)
        self.assertRegex(self.text("modules", "vmlinux"), called_from)
        self.assertRegex(self.text("tree", "--callers", "draw"), r"(?s)draw \(bake\.py:8\).*<module> \(bake\.py:21\)")

    def test_annotate_lists_source_and_no_instructions(self):
        text = self.text("annotate", "knead")
        self.assertRegex(text, r" 4 +def knead\(\):")
        self.assertRegex(text, r"\d%.* 6 +for i in range")
        self.assertNotIn("INSTRUCTION", text)
        self.assertNotIn("\033", text)
        self.assertIn("oven/run.py:1", self.text("annotate", "oven/run.py:run"))
        self.assertIn("choose one of 'run (", self.kheatd.kheat("annotate", "run", *self.range, status=1).stderr)

    def test_annotate_refuses_another_file_of_that_name(self):
        (self.tmp / "bake.py").write_text("something = 'else'\n" * 30)
        text = self.text("annotate", "knead", "--source-dir", self.tmp)
        self.assertNotIn("something", text)
        self.assertRegex(text, r"not\s+the\s+file\s+that\s+ran")

    def test_an_odd_path_stays_text(self):
        for view in ["top", "-n", 0], ["top", "--by", "line", "-n", 0], ["tree", "-n", 0], ["annotate", "odd"]:
            text = self.text(*view)
            self.assertIn("a;b\\x1b[2J", text)
            self.assertNotIn("\033", text)
        self.assertIn(";odd (a:b\\x1b[2J<img src=x>.py:2)", self.text("export"))

    def test_a_recording_has_the_same_lines(self):
        path = self.tmp / "bake.kheat"
        self.text("record", "-o", path)
        self.assertEqual(kheat("export", "--file", path).stdout, self.text("export"))
        diff = json.loads(kheat("diff", "--before", path, "--after", path, "--json").stdout)
        self.assertEqual(row(diff, "run", file=str(self.folder / "oven/run.py"))["kind"], "python")

    def test_go_reads_files_and_lines(self):
        profile = self.tmp / "cpu.pprof"
        self.text("export", "-o", profile)
        raw = run("go", "tool", "pprof", "-raw", profile, env={**os.environ, "HOME": str(self.tmp)}).stdout
        self.assertRegex(raw, re.escape(f"draw {self.script}:10") + r"(:0)? s=8")
        self.assertIn(f"<module> {self.script}:21", raw)

    def test_the_live_view_goes_from_a_function_to_its_callers_lines_and_processes(self):
        terminal = self.enterContext(Terminal(width=120))
        terminal.start(KHEAT, "--socket", self.kheatd.socket, "top", "--by", "function", *self.range)
        terminal.wait_for("FUNCTION")
        terminal.type("/oven/run.py")
        terminal.wait_until(lambda screen: "run.py:1)" in screen and "knead" not in screen, "one row")
        terminal.press("Enter", "Enter")
        self.assertNotIn("bake.py:23", terminal.wait_for("Callers", "<module> (bake.py:22)"))
        terminal.press("a")
        terminal.wait_for("CHARGED", "LINE")
        terminal.press("Tab")
        terminal.wait_for("PROCESS", str(self.python.pid))
