"""perf.data files that the installed perf has made, against perf report and against the truth."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

from support import KHEAT, WORKLOADS, kheat, names, row, run
from support.perf_data import PerfDataTest, bounds_of
from support.user_code import TO_MAIN, build, build_stacks, matching, user_stacks

MIXED = ["--", "timeout", "0.3", WORKLOADS / "mixed", "2"]


def make_vmlinux(path, function, name):
    """Has the running kernel's build-id and one of its functions under that name, at another address."""
    symbols = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    places = {each[2]: number for number, each in enumerate(symbols)}

    def offset(symbol, ahead=0):
        return int(symbols[places[symbol] + ahead][0], 16) - int(symbols[places["_stext"]][0], 16)
    labels = {"_stext": 0, name: offset(function), "rest": offset(function, 1), "_etext": offset("_etext")}
    source = "".join(f".org {at}\n{label}:\n" for label, at in labels.items())
    if "_text" in places:
        source += f"_text = _stext + {offset('_text')}\n"
    run("gcc", "-nostdlib", "-static", f"-Wl,--entry=0,--build-id=0x{run('perf', 'buildid-list', '-k').stdout.strip()}",
        "-x", "assembler", "-o", path, "-", input=source)


class Counts(PerfDataTest):
    def test_each_kind_of_file_has_the_counts_of_perf_report(self):
        kinds = {"plain": [], "callers": ["-g"], "packed": ["-g", "-z"], "callers.pipe": ["-g"],
                 "threads": ["-g", "--threads"], "ids_in_mappings": ["--buildid-mmap"]}
        for name, options in kinds.items():
            with self.subTest(name):
                path = self.record(*options, *MIXED, name=name)
                top = self.top(path)
                self.assertCountsArePerfs(top, self.perf_counts(path)[0])
                self.assertGreater(row(top, "sort_keys")["total"] + row(top, "compare_keys")["self"], 0)
                self.assertEqual(bounds_of(top).keys() - {"perf_no_callers"}, set())
                self.assertEqual("perf_no_callers" in bounds_of(top), "-g" not in options)

    def test_each_event_has_its_own_counts_also_once_converted(self):
        for name, events in {"apart": "cpu-clock,page-faults/period=3/", "read": "{cpu-clock,page-faults}:S"}.items():
            with self.subTest(name):
                # A sample cannot read the counters of inherited events.
                load = MIXED if name == "apart" else ["--", "/usr/bin/python3", "-c", "[str(n) for n in range(2**20)]"]
                path = self.record("-g", *load, name=name, event=events)
                clock, faults = self.perf_counts(path)
                converted = self.tmp / f"{name}.kheat"
                kheat("record", "--file", path, "-o", converted, env=self.environment)
                for file in path, converted:
                    self.assertCountsArePerfs(self.top(file), clock)
                    top = self.top(file, "-e", "page-faults" if name == "read" else "page-faults/period=3/")
                    self.assertCountsArePerfs(top, faults)
                    if name == "apart":
                        self.assertEqual(sum(each["self_count"] for each in top["rows"]), 3 * faults.total())

    def test_every_view_reads_it_and_so_does_a_pipe(self):
        path = self.record("-g", *MIXED)
        top = self.top(path)
        self.assertEqual(row(self.answer(path, "modules"), "vmlinux")["self"],
                         sum(each["self"] for each in top["rows"] if each["module"] == "vmlinux"))
        self.assertIn("[page fault]", names(self.top(path, "--by", "syscall")))
        self.assertIn("mixed", names(self.top(path, "--by", "process")))
        for view in ["tree"], ["why"], ["events"], ["annotate", "sort_keys"]:
            self.assertTrue(self.answer(path, *view))
        other = self.record("--", build(self.tmp / "named", "named.c", "-g"), "50", name="other")
        self.assertRegex(self.top(other, "--by", "line")["rows"][0]["file"], "named.c$")
        self.assertRegex(kheat("diff", "--before", path, "--after", other, env=self.environment).stdout, r" hot\b")
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
            self.assertEqual(self.top("-", stdin=pipe.stdout)["rows"][0]["self"], top["rows"][0]["self"])

    def test_a_named_pipe_is_read_when_its_writer_comes_later(self):
        path = self.record(*MIXED)
        os.mkfifo(self.tmp / "pipe")
        self.spawn("sh", "-c", 'sleep 1; cat "$0" >"$1"', path, self.tmp / "pipe")
        self.assertEqual(self.top(self.tmp / "pipe")["samples"], self.top(path)["samples"])

    def test_it_takes_no_privilege(self):
        program = build(self.tmp / "named", "named.c")
        path = self.record("-g", "--", "sh", "-c", f"{program} 50; head -c 300M /dev/zero >/dev/null")
        for each in KHEAT, KHEAT.with_name("kheatd"), KHEAT.with_name("kheat-helper"):
            shutil.copy(each, self.tmp)
        run("chmod", "-R", "a+rX", self.tmp)

        def as_nobody(home, **more):
            return run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", self.tmp / "kheat", "top",
                       "--file", path, "--limit", "0", env={**self.environment, "HOME": home, **more}).stdout
        # /proc/kallsyms hides its addresses from this user, and perf's cache has a copy.
        self.assertRegex(as_nobody(str(self.tmp)), r"(?s)(?=.* hot\n)(?=.* vfs_read\n)")
        self.assertRegex(as_nobody("/nonexistent"), r"(?s) hot\n.*have vmlinux\+offset frames")
        make_vmlinux(self.tmp / "vmlinux", "vfs_read", "by_file")
        self.assertRegex(as_nobody("/nonexistent", KHEAT_DEBUG_PATH=str(self.tmp)), " by_file\n")


class Stacks(PerfDataTest):
    def test_copies_of_stacks_are_walked_exactly(self):
        program = build_stacks(self.tmp)
        shapes = {"chain": r"chain;second;third;(\w*sort[\w.]*;)+compare;leaf",
                  "uncharted": "uncharted;uncharted_outer;uncharted_inner;leaf",
                  "noreturn_call": "noreturn_call;ends_in_call;leaf",
                  "signal_here": r"signal_here;faults_at_once;\w+;handler;leaf",
                  "through_base_pointer": "through_base_pointer;frame_in_base_pointer;leaf"}
        script = "".join(f"timeout 0.15 {program} {shape}; " for shape in [*shapes, "huge_frame"])
        path = self.record("--call-graph", "dwarf,32768", "-F", "499", "--", "sh", "-c", script)
        counts = user_stacks(self.stacks(path))
        whole = sum(matching(counts, f"^{TO_MAIN};{frames}$") for frames in shapes.values())
        for frames in shapes.values():
            self.assertGreater(matching(counts, f"^{TO_MAIN};{frames}$"), 0, (frames, counts))
        cut = matching(counts, r"^\[truncated\];huge_frame;use;leaf$")
        self.assertEqual(whole + cut, matching(counts, ";leaf$"), counts)

        path = self.record("--call-graph", "dwarf,64", "--", "timeout", "0.1", program, "chain")
        counts = user_stacks(self.stacks(path))
        cut = matching(counts, r"^\[truncated\];.*compare;leaf$")
        self.assertGreaterEqual(bounds_of(self.top(path))["perf_stack_copy"], cut)
        self.assertEqual(cut, matching(counts, ";leaf$"))


class Builds(PerfDataTest):
    """Builds of named.c have one layout, so the wrong one would name every sample."""

    def setUp(self):
        self.builds = {name: build(self.tmp / name, "named.c", "-Wl,--build-id=uuid", name=name)
                       for name in ("first", "later")}
        self.program = shutil.copy(self.builds["first"], self.tmp / "program")

    def hottest(self, path, **options):
        top = self.top(path, "--module", "program", **options)
        return top["rows"][0]["name"], bounds_of(top).keys() - {"perf_no_callers"}

    def test_a_replaced_program_is_named_only_by_its_own_build(self):
        path = self.record("--", self.program, "50")
        os.replace(self.builds["later"], self.program)
        self.assertEqual(self.hottest(path), ("first", set()))
        shutil.rmtree(self.tmp / ".debug/.build-id")
        name, bounds = self.hottest(path)
        self.assertRegex(name, r"^program\+0x")
        self.assertEqual(bounds, {"perf_file_absent"})
        self.assertRegex(kheat("events", "--file", path, "--json", env=self.environment).stdout,
                         "no symbols for [^ ]*/program.*another build is at its path")
        (self.tmp / "builds").mkdir()
        shutil.copy(self.builds["first"], self.tmp / "builds/program")
        self.assertEqual(self.hottest(path, env={**self.environment, "KHEAT_DEBUG_PATH": str(self.tmp / "builds")}),
                         ("first", set()))

    def test_without_a_build_id_only_the_untouched_file_gives_names(self):
        path = self.record("--", self.program, "50", name="perf.pipe")
        self.assertEqual(self.hottest(path), ("first", set()))
        shutil.copyfile(self.builds["later"], self.program)  # keeps its inode
        name, bounds = self.hottest(path)
        self.assertRegex(name, r"^program\+0x")
        self.assertEqual(bounds, {"perf_build_id_absent"})

    def test_a_program_that_is_replaced_during_the_recording_does_not_get_the_later_names(self):
        for number, (replace, then) in enumerate([("cp --remove-destination", "true"), ("cp", "true"),
                                                  ("cp --remove-destination", f"{self.program} 50")]):
            with self.subTest(replace=replace, then=then):
                shutil.copy(self.builds["first"], self.program)
                script = f"{self.program} 50 && {replace} {self.builds['later']} {self.program}; {then}"
                path = self.record("-k", "monotonic", "--", "sh", "-c", script, name=f"perf{number}")
                runs = self.top(path, "--by", "process", "--module", "program")["rows"]
                top = self.top(path, "--pid", min(each["pid"] for each in runs), "--module", "program")
                self.assertRegex(top["rows"][0]["name"], r"^program\+0x")

    def test_a_new_program_is_named_in_a_recording_without_times(self):
        self.assertEqual(self.hottest(self.record("--per-thread", "--no-timestamp", "--", self.program, "50")),
                         ("first", set()))

    def test_generated_code_is_named_by_the_map_that_its_process_left(self):
        program = build(self.tmp / "jit", "jit.c")
        path = self.record("--", "sh", "-c", f"timeout -s KILL 0.1 sh -c 'echo $$ >{self.tmp}/pid; exec {program} made'")
        left = f"/tmp/perf-{(self.tmp / 'pid').read_text().strip()}.map"
        self.addCleanup(os.unlink, left)
        self.assertEqual(self.top(path, "--module", "[jit]")["rows"][0]["name"], "made")
        os.utime(left, (1e9, 1e9))
        self.assertEqual(self.top(path, "--module", "[jit]")["rows"][0]["name"], "[unknown]")


class BadFiles(PerfDataTest):
    def test_a_cut_file_is_refused_and_can_be_salvaged(self):
        path = self.record("-g", *MIXED)
        samples = self.top(path)["samples"]
        # What follows the records grows with the BPF programs that the machine has loaded.
        records_at, records_size = struct.unpack_from("<QQ", path.read_bytes(), 40)
        os.truncate(path, records_at + records_size // 2)
        self.assertRegex(kheat("top", "--file", path, status=1).stderr,
                         r"cannot read .*perf.data\ncause: it is cut short.*\nfix: +add --salvage")
        self.assertShare(self.top(path, "--salvage")["samples"], samples, at_least=0.01, at_most=0.99)

    def test_counts_and_text_are_told_from_samples(self):
        run("perf", "stat", "record", "-e", "cpu-clock", "-o", self.tmp / "counts", "true", env=self.environment)
        self.assertIn("perf stat made it", kheat("top", "--file", self.tmp / "counts", status=1).stderr)
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
            self.assertIn("it is not a kheat recording", kheat("top", "--file", "-", stdin=endless.stdout, status=1).stderr)
