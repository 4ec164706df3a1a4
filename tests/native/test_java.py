"""Java frames stand in order among native ones, with true names, on a JVM that is told nothing."""

import collections
import re
from pathlib import Path

from support import ROOT, run
from support.process import PATIENCE
from support.user_code import UserCodeTest, build, matching, user_stacks, without_places

SOURCES = ROOT / "tests/fixtures/runtimes/java"
CUT = r"\[truncated\]"
TO_MAIN = r"^\w*clone3?;[^[]*;JavaCalls::call_helper;"
# A caller waits for each compilation, so a shape is in its final state soon.
AT_ONCE = "-Xbatch"


def never_inline(*methods):
    return [f"-XX:CompileCommand=dontinline,{method}" for method in methods]


def interpret(*methods):
    return [f"-XX:CompileCommand=exclude,{method}" for method in methods]


def at(method):
    """A frame of Shapes, at the line that its comment marks."""
    lines = (SOURCES / "Shapes.java").read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if line.endswith(f"// line: {method}"))
    return re.escape(f"Shapes.{method} (Shapes.java:{number})")


class JavaTest(UserCodeTest):
    @classmethod
    def jdk(cls):
        return Path("/usr/lib/jvm/default-java")

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.home = cls.jdk()
        run(cls.home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", cls.folder, *SOURCES.glob("*.java"))

    def java(self, *arguments, **options):
        return self.spawn(self.home / "bin/java", "-cp", self.folder, "-XX:-UsePerfData", *arguments, **options)

    def stacks_of(self, process, stretch="200ms"):
        return user_stacks(self.kheatd.stacks("--for", stretch, "--pid", process.pid))

    def java_profile(self, ready, *arguments, samples=150, skip_late=False):
        """The stacks with Java frames or a cut, once whole ones are like `ready`.

        `skip_late` leaves out windows that gave up waiting for names, as they do on overloaded CPUs.
        """
        counts = collections.Counter()

        def late_windows():
            return self.kheatd.counter("collector.windows_not_waited_for") if skip_late else 0

        def is_enough():
            before = late_windows()
            stacks = self.profile("--pid", process.pid)
            if late_windows() == before:
                counts.update({stack: count for stack, count in stacks.items() if re.search(rf"\.java|{CUT}", stack)})
            return counts.total() >= samples

        with self.java(*arguments) as process:
            process.wait_until(lambda: matching(without_places(self.stacks_of(process, "100ms")),
                                                f"^(?!{CUT}).*{ready}"), f"a stack like {ready}", interval=0)
            process.wait_until(is_enough, f"{samples} samples of Java", timeout=4 * PATIENCE, interval=0)
        return counts

    def assertTenantsAreTrue(self, *flags):
        tenants = set()

        def has_met_many():
            for stack in without_places(self.stacks_of(process, "500ms")):
                if found := re.search(r"Churn.via(\d);.*Tenant.work(\d+)", stack):
                    self.assertEqual(int(found[2]) % 5, int(found[1]), stack)
                    tenants.add(found[2])
            return len(tenants) >= 12

        with self.java("-Xmx32m", *flags, "Churn") as process:
            process.wait_until(has_met_many, "many tenants with names", interval=0)

    def library(self, *flags):
        path = build(self.tmp / "libnatives.so", "-shared", "-fPIC", f"-I{self.home}/include",
                     f"-I{self.home}/include/linux", SOURCES / "natives.c", *flags)
        return f"-Dlibrary={path}"


class Java(JavaTest):
    def test_compiled_methods_have_all_their_callers(self):
        counts = self.java_profile("Grind.mill", *never_inline("Grind::*"), "Grind", 60)
        self.assertMostly(without_places(counts), f"{TO_MAIN}Grind.main;Grind.shift;Grind.feed;Grind.mill$", 0.95)
        self.assertMostly(counts, r";Grind.shift \(Grind.java:4\);Grind.feed \(Grind.java:3\);"
                                  r"Grind.mill \(Grind.java:2\)$", 0.95)

    def test_each_tier_gives_the_same_frames_and_lines(self):
        tiers = {"interpreter": ["-Xint"], "C1": ["-XX:TieredStopAtLevel=1", *never_inline("Shapes::spin")],
                 "C2": never_inline("Shapes::spin"), "C2, with the loop inlined": ["-XX:+UseG1GC"]}
        for tier, flags in tiers.items():
            with self.subTest(tier):
                counts = self.java_profile("Shapes.spin", AT_ONCE, *flags, "Shapes", "inlining")
                self.assertMostly(counts, TO_MAIN + r"Shapes.main [^;]+;Shapes.inlining [^;]+;"
                                  + ";".join(map(at, ["inlined", "outer", "inner", "spin"])) + "$")

    def test_no_prologue_epilogue_or_adapter_skips_a_caller(self):
        callees = [r"Shapes\$\w+.step", *(f"Shapes.{name}" for name in "abcde")]
        path = "Shapes.main;Shapes.calls" + "".join(f"(;{callee}" for callee in callees) + ")?" * len(callees)
        # Stubs, and whatever the VM does for the last method.
        right = f"{TO_MAIN}{path}(;(?!Shapes)[^;]+)*$"
        mixes = {"compiled": [], "mixed": interpret("Shapes::b", "Shapes::e", "Shapes::calls")}
        for mix, flags in mixes.items():
            with self.subTest(mix):
                counts = without_places(self.java_profile("Shapes.d", AT_ONCE, *never_inline("Shapes*::*"), *flags,
                                                         "Shapes", "calls", samples=500))
                self.assertNever(counts, f"^(?!{CUT})(?!{right})")
                self.assertMostly(counts, right, 0.95)

    def test_stubs_have_their_callers(self):
        counts = without_places(self.java_profile(r"Shapes.copy;StubRoutines", AT_ONCE, *never_inline("Shapes::copy"),
                                                 "Shapes", "stubs", samples=300))
        self.assertMostly(counts, f"{TO_MAIN}Shapes.main;Shapes.stubs(;Shapes.copy|(;(java|sun).[^;]+)*)"
                                  "(;StubRoutines[^;]*)?$", 0.95)

    def test_the_vm_works_under_the_method_that_called_it(self):
        counts = without_places(self.java_profile(r"Shapes.allocate;[^;]*new_array[^;]*;OptoRuntime::", AT_ONCE,
                                                 "-XX:-TieredCompilation", "-XX:CompileThreshold=100", "-XX:-UseTLAB",
                                                 "-XX:+UseSerialGC", "-Xmx64m", *never_inline("Shapes::allocate"),
                                                 "Shapes", "allocation"))
        self.assertMostly(counts, f"{TO_MAIN}Shapes.main;Shapes.allocation;Shapes.allocate")

    def test_a_lambda_has_the_same_name_in_every_run(self):
        counts = without_places(self.java_profile("Shapes.spin", "Shapes", "lambda"))
        self.assertMostly(counts, r";Shapes.lambda;Shapes\$\$Lambda(\$\d+)?.applyAsLong;"
                                  r"Shapes.lambda\$lambda\$0;Shapes.spin$")

    def test_a_frame_that_awaits_deoptimisation_keeps_its_line_and_inlined_method(self):
        counts = self.java_profile("Shapes.spin", AT_ONCE, *never_inline("Shapes::invalidate", "Shapes::victim"),
                                   "Shapes", "deoptimised")
        self.assertMostly(counts, f"{TO_MAIN}.*;{at('victim')};{at('relay')};Shapes.invalidate ")

    def test_native_methods_that_call_back_stand_in_order(self):
        library = self.library()
        for flags in ["-Xint"], [AT_ONCE]:
            with self.subTest(flags):
                counts = without_places(self.java_profile("Java_Shapes_burn", library, *flags, "Shapes", "natives"))
                self.assertMostly(counts, f"{TO_MAIN}Shapes.main;Shapes.natives;Shapes.down;Java_Shapes_down;[^[]*;"
                                          "JavaCalls::call_helper;Shapes.up;Shapes.burn;Java_Shapes_burn$")

    def test_java_callers_are_found_beyond_native_code_that_cannot_be_unwound(self):
        counts = without_places(self.java_profile("Shapes.main;.*Java_Shapes_burn", self.library("-DOPAQUE"), AT_ONCE,
                                                 "Shapes", "natives"))
        self.assertMostly(counts, f"JavaCalls::call_helper;Shapes.main;Shapes.natives;Shapes.down;{CUT};"
                                  f"Java_Shapes_down;[^[]*;Shapes.up;Shapes.burn;{CUT};Java_Shapes_burn$")

    def test_a_method_never_has_the_name_of_another_tenant_of_its_memory(self):
        modes = {"interpreted": ["-Xint"],
                 "compiled": [AT_ONCE, "-XX:ReservedCodeCacheSize=3m", "-XX:TieredStopAtLevel=1"]}
        for mode, flags in modes.items():
            with self.subTest(mode):
                self.assertTenantsAreTrue("-XX:+UseSerialGC", *flags)

    def test_an_unknown_version_has_native_frames_and_a_notice(self):
        code = (self.home / "lib/server/libjvm.so").read_bytes()
        # The VM looks for the rest of the JDK around its own file.
        server = self.tmp / "lib/server"
        server.mkdir(parents=True)
        (server / "libjvm.so").write_bytes(re.sub(rb" JRE \(\d\d", b" JRE (99", code))
        for file in (self.home / "lib").iterdir():
            if file.name != server.name:
                (server.parent / file.name).symlink_to(file)
        # A daemon that knows the original would give this copy the same index.
        daemon = self.daemon("--frequency", 999)
        with self.java(f"-XXaltjvm={server}", "Grind", 60) as process:
            process.wait_until(lambda: "HotSpot 99" in daemon.feature("java_frames").get("reason", ""), "the notice")
            stacks = self.profile("--pid", process.pid, daemon=daemon)
        self.assertNever(stacks, "Grind")
