"""JavaScript frames stand in order among native ones, with true names, in a Node.js that is told nothing."""

import collections
import os
import re
import shutil

from support import ROOT, run
from support.conda import conda_prefix
from support.user_code import UserCodeTest, matching, user_stacks, without_places

SOURCES = ROOT / "tests/fixtures/runtimes/javascript"
TO_JAVASCRIPT = r"^_start;[^[]*;node::Start;[^[]*;Builtins_JSEntry;[^[]*;"
WHOLE = r"^(?!.*\[truncated\])"

INTERPRETER = ["--no-sparkplug", "--no-maglev", "--no-opt"]
BASELINE = ["--always-sparkplug", "--no-maglev", "--no-opt"]
MAGLEV = ["--no-turbofan"]
TURBOFAN = ["--no-maglev"]
NO_INLINING = ["--no-turbo-inlining", "--no-maglev-inlining"]
ALL_LINES = ["--no-enable-lazy-source-positions"]


def in_chain(function, mark):
    """A frame of chain.js, at the line that ends in this comment."""
    lines = (SOURCES / "chain.js").read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return rf"{re.escape(function)} \([^;]*chain\.js:{number}\)"


CHAIN_CALLERS = ";".join([in_chain("outer", "calls middle"), in_chain("middle", "calls leaf")])


class NodeTest(UserCodeTest):
    has_maglev = False

    @classmethod
    def find_node(cls):
        """Debian 12's own is 18, which kheat does not know."""
        is_known = run("node", "--version").stdout.startswith(("v20.", "v22.", "v24."))
        return shutil.which("node") if is_known else conda_prefix("nodejs=20") / "bin/node"

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.node = cls.find_node()

    def start(self, *arguments, prefix=(), **options):
        words = [SOURCES / word if word.endswith(".js") else word for word in arguments]
        return self.spawn(*prefix, self.node, *words, **options)

    def stacks_of(self, process, stretch="100ms"):
        return user_stacks(self.kheatd.stacks("--for", stretch, "--pid", process.pid))

    def warm_profile(self, ready, *arguments, samples=100, **options):
        """The stacks of the threads that run scripts, once one is like `ready`."""
        with self.start(*arguments, **options) as process:
            process.wait_until(lambda: matching(without_places(self.stacks_of(process)), WHOLE + ".*" + ready),
                               f"a stack like {ready}", interval=0)
            counts = collections.Counter()
            while counts.total() < samples:
                stacks = self.profile("--pid", process.pid)
                counts.update({stack: count for stack, count in stacks.items()
                               if re.search(r"\.js|\[truncated\]|\[unknown\]", stack)})
        return counts

    def assertShape(self, shape, frames):
        # In Maglev's code, an inlined function shows only while it calls another.
        counts = self.warm_profile(frames, "--no-maglev-inlining", "shapes.js", shape)
        self.assertMostly(without_places(counts), f"{WHOLE}.*{frames}")


class JavaScript(NodeTest):
    def test_a_hot_function_is_named_among_thousands_with_and_without_a_perf_map(self):
        for flags in [], ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-logfile-per-isolate"]:
            with self.subTest(flags), self.start(*flags, "templates.js", "3000", cwd=self.tmp) as process:
                self.addCleanup(run, "rm", "-f", f"/tmp/perf-{process.pid}.map")
                self.wait_for_stack(process.pid, WHOLE + ".*hotLoop")
                self.assertMostly(without_places(self.profile("--pid", process.pid)),
                                  TO_JAVASCRIPT + r"[\w.]*_compile;\(anonymous\);hotLoop$")

    def test_each_tier_has_its_lines(self):
        for tier in INTERPRETER + ALL_LINES, BASELINE + ALL_LINES, TURBOFAN:
            with self.subTest(tier):
                counts = self.warm_profile("leaf", *tier, "chain.js")
                self.assertMostly(counts, f"{TO_JAVASCRIPT}{CHAIN_CALLERS};{in_chain('leaf', 'loop')}(;Builtins_\\w+)*$")

    def test_a_function_without_a_table_of_lines_has_its_file_and_first_line(self):
        with self.start(*INTERPRETER, "chain.js") as process:
            self.wait_for_stack(process.pid, WHOLE + ".*;leaf")
            rows = self.kheatd.json("top", "--for", "100ms", "--pid", process.pid, "--limit", 0)["rows"]
        places = {row["name"]: (row["file"], row["line"]) for row in rows if row["kind"] == "javascript"}
        self.assertEqual([places[name] for name in ("leaf", "middle", "outer")],
                         [(str(SOURCES / "chain.js"), line) for line in (2, 8, 13)])

    def test_no_caller_is_skipped_in_a_prologue_an_epilogue_or_a_builtin(self):
        tiers = [INTERPRETER, BASELINE, TURBOFAN + NO_INLINING, TURBOFAN]
        for tier in tiers + [MAGLEV + NO_INLINING, MAGLEV] * self.has_maglev:
            with self.subTest(tier):
                counts = without_places(self.warm_profile("main_", *tier, "calls.js", samples=400))
                self.assertMostly(counts, TO_JAVASCRIPT + r"\(anonymous\);main(;[^[]*)?$", 0.98)
                for stack in counts:
                    called = re.findall(r";(main\w*|\[unknown\])", stack)
                    for caller, callee in zip(called, called[1:]):
                        # Code that was replaced before it was read has a frame, but no name.
                        if "[unknown]" in (caller, callee):
                            continue
                        self.assertTrue(callee[:-2] == caller or callee == caller == "main_r", stack)
                self.assertNever(counts, WHOLE + r".*(?<!\(anonymous\));main(;|$)")

    def test_a_function_in_reused_memory_has_its_own_name_or_none(self):
        made = set()
        with self.start("--allow-natives-syntax", "--expose-gc", "churn.js") as process:
            def has_named_many():
                for stack in self.stacks_of(process, "300ms"):
                    frames = re.findall(r";((?:via|made|inner|mark)_\d+) \(([^:)]*)", stack)
                    numbers = [int(name[-6:]) for name, _ in frames if name.startswith(("made", "inner"))]
                    for number in numbers:
                        right = {f"via_{number % 7}", f"made_{number}", f"inner_{number}", f"mark_{number % 16}"}
                        self.assertLessEqual({name for name, _ in frames}, right, stack)
                        self.assertRegex(stack, rf"_{number} \([^;]*{number}\.js")
                    made.update(numbers)
                return len(made) >= 100

            process.wait_until(has_named_many, "a hundred short-lived functions", interval=0)

    def test_names_are_inferred_and_keep_their_characters(self):
        self.assertShape("names", r";repeat;names;合計𠮷;(Builtins_ArrayMap;)?\(anonymous\);get größe;shop\.till\.total;spin$")

    def test_native_code_stands_between_its_caller_and_its_callback(self):
        self.assertShape("callback", r";repeat;callback;[^[]*JsonStringif[^[]*;Builtins_JSEntry;[^[]*replacer;spin$")

    def test_a_worker_has_its_own_stack(self):
        self.assertShape("worker", r"start_thread;[^[]*;node::worker::Worker::Run;[^[]*;repeat;worker;spin$")

    def test_a_wait_has_its_script_frames(self):
        with self.start("shapes.js", "sleeper") as process:
            def has_waited():
                waits = user_stacks(self.kheatd.stacks("--off-cpu", "--for", "200ms", "--pid", process.pid))
                return matching(without_places(waits), r"^_start;[^[]*;repeat;sleeper;[^[]*Builtin_AtomicsWait;")

            process.wait_until(has_waited, "a wait in Atomics.wait", interval=0)

    def test_other_generated_code_keeps_its_callers(self):
        for shape in "regexp", "wasm":
            with self.subTest(shape):
                self.assertShape(shape, rf";repeat;{shape};(.*;)?\[unknown\]$")

    def test_generators_and_async_functions_are_walked(self):
        self.assertShape("generator", r";repeat;generator;(Builtins_\w+;)*produce;spin$")
        self.assertShape("resumed", r"Builtins_RunMicrotasks;(Builtins_\w+;)*resumed;spin$")

    def test_builtins_that_were_copied_to_anonymous_memory_keep_their_names(self):
        # Without /proc, V8 cannot find its file to map it again. On overlayfs it doubts that it has.
        hide_proc = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
        libraries = os.path.join(os.path.dirname(self.node), "../lib")
        counts = self.warm_profile("leaf", *INTERPRETER, "chain.js", prefix=hide_proc,
                                   env={**os.environ, "LD_LIBRARY_PATH": libraries})
        self.assertMostly(without_places(counts), TO_JAVASCRIPT + r"outer;middle;leaf;Builtins_\w+Handler$", 0.7)
