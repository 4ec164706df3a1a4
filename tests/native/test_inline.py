"""`--inline` and `top --by line` on native user code."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from support import KHEAT, Daemon, Process, TestCase, kheat, names, row, run

# The call of spin() is the last instruction of last(), so its return address is in another function.
SOURCE = """\
#include <stdio.h>
#define INLINE static inline __attribute__((always_inline))
INLINE void inner(void) {
  for (volatile int i = 0; i < 20000; i++) {}
}
INLINE void outer(void) {
  inner();
}
__attribute__((noinline)) void spin(void) {
  for (volatile int i = 0; i < 20000; i++) {}
}
INLINE void last(void) {
  spin();
}
int main(void) {
  for (;;) {
    last();
    outer();
  }
}
"""

TEMPLATES = """\
namespace oven {
template <typename T> struct Tray {
  __attribute__((always_inline)) void turn() {
    for (volatile T i = 0; i < 20000; i = i + 1) {}
  }
};
__attribute__((noinline)) void bake() { Tray<int>().turn(); }
}
int main() { for (;;) oven::bake(); }
"""


class Inlined(TestCase):
    """Builds of one program, which have run and ended."""

    BUILDS = {"by_gcc": ["gcc", "-g"], "by_clang": ["clang", "-g"], "no_lines": ["gcc"],
              "replaced": ["gcc", "-g"], "private": ["gcc", "-g"], "templates": ["g++", "-g"]}

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="kheat-test-")))
        cls.folder.chmod(0o755)
        cls.source = cls.folder / "busy.c"
        cls.source.write_text(SOURCE)
        (cls.folder / "oven.cpp").write_text(TEMPLATES)
        for name, compiler in cls.BUILDS.items():
            run(*compiler, "-O1", "-Wl,--build-id", "-o", cls.folder / name,
                cls.folder / "oven.cpp" if name == "templates" else cls.source)
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 999))
        running = [cls.enterClassContext(Process(cls.folder / name)) for name in cls.BUILDS]
        cls.kheatd.wait_until(cls.has_sampled_all, "whole stacks of every build")
        for process in running:
            process.close()

    @classmethod
    def has_sampled_all(cls):
        top = cls.kheatd.json("top", "--for", "500ms")
        cls.range = ["--since", top["from"], "--until", top["to"]]
        cls.top = cls.kheatd.json("top", *cls.range)
        running = [each["module"] for each in cls.top["rows"]
                   if each["name"] in ("main", "spin", "oven::bake") and each["self"] >= 3]
        stacks = cls.kheatd.kheat("export", "--user", *cls.range).stdout
        return (len(running) == 2 * len(cls.BUILDS) - 1
                and not re.search(r"\[truncated\].*;(main|spin) ", stacks))

    def ask(self, view, build, *arguments):
        return self.kheatd.json(view, "--user", "--module", build, *self.range, *arguments)

    def test_top_gives_an_inlined_function_its_own_time(self):
        top = self.ask("top", "by_gcc", "--inline")
        inner, main = row(top, "inner"), row(top, "main")
        self.assertTrue(inner["inlined"])
        self.assertNotIn("inlined", main)
        self.assertGreater(inner["self"], main["self"])
        self.assertEqual(main["total"], row(self.ask("top", "by_gcc"), "main")["total"])
        self.assertNotIn("inner", names(self.top))

    def test_stacks_have_inlined_callers_in_order(self):
        for build in "by_gcc", "by_clang":
            text = self.kheatd.kheat("export", "--inline", "--module", build, *self.range).stdout
            self.assertIn(";main;outer;inner ", text)
            self.assertEqual(set(re.findall(r";main;(.*)spin ", text)), {"last;"})

    def test_tree_goes_up_from_an_inlined_function(self):
        [inner] = self.ask("tree", "by_gcc", "--inline", "--callers", "inner")["rows"]
        [outer] = inner["children"]
        self.assertEqual((outer["name"], outer["inlined"], outer["children"][0]["name"]), ("outer", True, "main"))

    def test_a_template_is_named_as_its_symbol_would_be(self):
        self.assertEqual(names(self.ask("top", "templates", "--inline"))[0], "oven::Tray<int>::turn")

    def test_lines_are_ranked_across_functions_and_add_up(self):
        top = self.ask("top", "by_gcc", "--by", "line")
        self.assertEqual({(each["name"], each["file"], each["line"]) for each in top["rows"][:2]},
                         {("inner", str(self.source), 4), ("spin", str(self.source), 10)})
        self.assertEqual(sum(each["self"] for each in top["rows"]), top["matched"])
        self.assertEqual(row(top, "main", line=17)["total"], row(top, "last", line=13)["total"])
        text = self.kheatd.kheat("top", "--by", "line", "--module", "by_gcc", *self.range).stdout
        self.assertRegex(text, r"% +busy\.c:4 +inner \(inlined\) +by_gcc")

    def test_go_reads_inlined_frames_and_their_lines(self):
        profile = self.tmp / "cpu.pprof"
        self.kheatd.kheat("export", "--inline", "--module", "by_gcc", "-o", profile, *self.range)
        text = run("go", "tool", "pprof", "-top", "-lines", profile,
                   env={**os.environ, "HOME": str(self.tmp)}).stdout
        self.assertIn(f"inner {self.source}:4 (inline)", text)
        self.assertRegex(text, rf"main {self.source}:18\n")

    def test_a_recording_and_a_diff_have_them_too(self):
        path = self.tmp / "busy.kheat"
        self.kheatd.kheat("record", "-o", path, *self.range)
        only = ["--inline", "--json", "--user", "--module", "by_gcc"]
        live = row(self.ask("top", "by_gcc", "--inline"), "inner")["self"]
        self.assertEqual(row(json.loads(kheat("top", "--file", path, *only).stdout), "inner")["self"], live)
        change = row(json.loads(kheat("diff", "--before", path, "--after", path, *only).stdout), "inner")
        self.assertEqual((change["inlined"], change["before_samples"], change["after_samples"]), (True, live, live))

    def notice(self, answer):
        self.assertNotIn("inner", names(answer))
        return row({"rows": answer["bounds"]}, "debug_information")["notice"]

    def test_without_dwarf_it_says_how_to_get_some(self):
        self.assertRegex(self.notice(self.ask("top", "no_lines", "--by", "line")), "no_lines.*Build it with -g")

    def test_another_build_at_the_path_is_never_used(self):
        run("gcc", "-g", "-O2", "-o", self.folder / "replaced", self.source)
        self.assertIn("another build", self.notice(self.ask("top", "replaced", "--inline")))

    def test_caller_gets_nothing_from_a_file_that_it_cannot_read(self):
        client = shutil.copy(KHEAT, self.folder)
        os.chmod(self.kheatd.socket, 0o666)

        def top():
            return json.loads(run(client, "top", "--inline", "--module", "private", "--json", "--socket",
                                  self.kheatd.socket, *self.range, user=65534, group=65534,
                                  extra_groups=[]).stdout)

        self.assertIn("inner", names(top()))
        (self.folder / "private").chmod(0o750)
        self.assertIn("you may not read it", self.notice(top()))
