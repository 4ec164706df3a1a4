"""`kheat annotate` on user code, and `kheat modules` where only one process tree is sampled."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

from support import ARCH, KHEAT, Daemon, Process, TestCase, kheat, names, row, run, wait_for
from support.listings import hottest, instructions, mnemonics, objdump
from support.user_code import build_stacks

CALL, VDSO_FUNCTION, VDSO_SYMBOL = {
    "amd64": ("call", "time", "__vdso_time"),
    "arm64": ("bl", "__kernel_clock_gettime", "__kernel_clock_gettime")}[ARCH]

SOURCE = """\
#include <stdio.h>
#include <string.h>
static char text[1 << 16];
static inline __attribute__((always_inline)) void count(void) {
  for (volatile int i = 0; i < 20000; i++) {} /* \033[31m hot */
}
__attribute__((noipa)) size_t busy(void) {
  count();
  return strlen(text) + 1;
}
int main(void) {
  memset(text, 'x', sizeof text - 1);
  puts("ready");
  fflush(stdout);
  for (;;) for (int i = busy(); i > 65530; i--) *(volatile char*)text = 'a' + strlen(text + i % 2) % 2;
}
"""


class UserCode(TestCase):
    """Builds of one program, which have run and ended."""

    BUILDS = {"with_lines": ["-g"], "no_lines": [], "replaced": [], "private": ["-g"],
              "no_build_id": ["-Wl,--build-id=none"]}

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="kheat-test-")))
        cls.folder.chmod(0o755)
        cls.source = cls.folder / "busy.c"
        cls.source.write_text(SOURCE)
        for name, flags in cls.BUILDS.items():
            run("gcc", "-O1", *flags, "-o", cls.folder / name, cls.source)
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 999))
        running = [cls.enterClassContext(Process(cls.folder / name)) for name in cls.BUILDS]
        cls.kheatd.wait_until(cls.has_sampled_all, "samples of every build")
        for process in running:
            process.close()

    @classmethod
    def has_sampled_all(cls):
        top = cls.kheatd.json("top", "--for", "1s")
        cls.range = ["--since", top["from"], "--until", top["to"]]
        cls.top = cls.kheatd.json("top", *cls.range)
        return {each["module"] for each in cls.top["rows"]
                if each["name"] == "busy" and each["self"] >= 5} == set(cls.BUILDS)

    def annotate(self, build, *arguments, function="busy"):
        answer = self.kheatd.json("annotate", f"{build}:{function}", *self.range, *arguments)
        self.assertEqual(sum(each["samples"] for each in answer["rows"]),
                         row(self.top, function, module=build)["self"])
        return answer

    def test_instructions_are_objdumps_with_named_calls(self):
        ours = instructions(self.annotate("with_lines"))
        self.assertEqual(mnemonics(ours), mnemonics(objdump(self.folder / "with_lines", "busy")))
        self.assertIn(f"{CALL} <strlen@plt>", ours.values())

    def test_lines_and_inlined_functions_come_from_dwarf(self):
        hot = hottest(self.annotate("with_lines")["rows"])
        self.assertEqual((hot["file"], hot["line"], hot["inlined"]), (str(self.source), 5, ["count"]))

    def test_source_is_listed_with_costs_and_stays_text(self):
        text = self.kheatd.kheat("annotate", "with_lines:busy", "--source", *self.range).stdout
        self.assertRegex(text, r"% +[\d,]+ +5 +for \(volatile")
        self.assertNotIn("\033", text)

    def test_source_dir_comes_before_the_compiled_path(self):
        (self.tmp / "busy.c").write_text(SOURCE.replace("hot", "moved"))
        answer = self.annotate("with_lines", "--source-dir", self.tmp)
        self.assertIn("moved", hottest(answer["source"])["text"])

    def test_without_dwarf_it_says_how_to_get_lines(self):
        version = self.annotate("no_lines")["versions"][0]
        self.assertTrue(version["has_code"])
        self.assertIn("-g", version["fix"])

    def test_library_gets_lines_from_debians_debug_package(self):
        function = next(each["name"] for each in self.top["rows"] if "_strlen" in each["name"])
        answer = self.annotate("libc.so.6", function=function)
        self.assertTrue(answer["versions"][0]["lines_from"].startswith("/usr/lib/debug/.build-id/"))
        self.assertIn("strlen", hottest(answer["rows"])["file"])

    def test_another_build_at_the_path_is_never_shown(self):
        run("gcc", "-O2", "-o", self.folder / "replaced", self.source)
        answer = self.annotate("replaced")
        self.assertEqual(set(instructions(answer).values()), {"[no code]"})
        self.assertIn("another build", answer["versions"][0]["note"])

    def test_file_without_build_id_is_shown_only_while_it_is_unchanged(self):
        self.assertTrue(self.annotate("no_build_id")["versions"][0]["has_code"])
        run("gcc", "-O1", "-Wl,--build-id=none", "-o", self.folder / "no_build_id", self.source)
        self.assertFalse(self.annotate("no_build_id")["versions"][0]["has_code"])

    def test_caller_gets_no_code_from_a_file_that_it_cannot_read(self):
        client = shutil.copy(KHEAT, self.folder)
        os.chmod(self.kheatd.socket, 0o666)

        def version():
            answer = run(client, "annotate", "private:busy", "--json", "--socket", self.kheatd.socket,
                         *self.range, user=65534, group=65534, extra_groups=[4242]).stdout
            return json.loads(answer)["versions"][0]

        path = self.folder / "private"
        self.assertTrue(version()["has_code"])
        path.chmod(0o750)
        self.assertIn("you may not read it", version()["note"])
        os.chown(path, 0, 4242)
        self.assertTrue(version()["has_code"])

    def test_recording_is_annotated_from_the_file(self):
        path = self.tmp / "busy.kheat"
        self.kheatd.kheat("record", "-o", path, *self.range)
        answer = json.loads(kheat("annotate", "--file", path, "--json", "with_lines:busy").stdout)
        self.assertEqual(instructions(answer), instructions(self.annotate("with_lines")))

    def test_vdso_code_is_that_of_a_running_process(self):
        with self.spawn(build_stacks(self.tmp), "vdso") as process:
            def sampled():
                top = self.kheatd.json("top", "--for", "200ms", "--pid", process.pid)
                return top if any(each["name"] == VDSO_FUNCTION and each["self"] for each in top["rows"]) else None

            top = wait_for(sampled, f"a sample in the vDSO's {VDSO_FUNCTION}")
            maps = Path(f"/proc/{process.pid}/maps").read_text()
            start, end = (int(word, 16) for word in re.search(r"(\w+)-(\w+) .*\[vdso\]", maps).groups())
            with open(f"/proc/{process.pid}/mem", "rb", 0) as memory:
                memory.seek(start)
                (self.tmp / "vdso.so").write_bytes(memory.read(end - start))
        answer = self.kheatd.json("annotate", f"[vdso]:{VDSO_FUNCTION}", "--since", top["from"], "--until", top["to"])
        ours = mnemonics(instructions(answer))
        self.assertIn("ret", ours.values())
        # objdump also lists the trap after the return.
        self.assertLessEqual(ours.items(), mnemonics(objdump(self.tmp / "vdso.so", VDSO_SYMBOL)).items())

    def test_wrong_names_are_explained(self):
        def error(*arguments, status=1):
            return self.kheatd.kheat(*arguments, *self.range, status=status).stderr

        self.assertIn("no_lines:busy, private:busy", error("annotate", "busy"))
        self.assertIn("did you mean busy", error("annotate", "bussy"))
        self.assertIn("no samples of its own", error("annotate", "with_lines:_start"))
        self.assertIn("did you mean vmlinux", error("modules", "vmlinuz"))
        self.assertIn("only one process tree", error("modules", "--unused"))
        self.assertIn("intel", error("annotate", "busy", "--syntax", "arm", status=2))


class LongFunction(TestCase):
    def test_a_listing_that_stops_short_says_so(self):
        source = self.tmp / "long.c"
        source.write_text('int main(void) { for (volatile int on = 1; on;) {}'
                          '__asm__(".rept 300000; nop; .endr"); }')
        run("gcc", "-O1", "-o", self.tmp / "long", source)
        daemon = self.daemon("--frequency", 999)
        process = self.spawn(self.tmp / "long")
        wait_for(lambda: "main" in names(daemon.json("top", "--for", "100ms", "--pid", process.pid)), "samples")
        [version] = daemon.json("annotate", "long:main", "--since", "10m")["versions"]
        self.assertIn("Only its first 256 KiB are listed.", version["note"])
