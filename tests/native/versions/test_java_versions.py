"""Java's tests on each version that Debian 12 lacks, and those too slow for CI.

For the matrix: `./dev test native --from tests/native/versions`.
"""

import sys
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import test_java
from support.conda import conda_prefix
from support.user_code import matching, without_places
from test_java import AT_ONCE, CUT, TO_MAIN, never_inline

ON_CARRIER = f"{TO_MAIN}.*ForkJoinPool.runWorker;.*Continuation.enter;.*Shapes.task;Shapes.spin$"


def of_version(version):
    class Version(test_java.Java):
        @classmethod
        def jdk(cls):
            return conda_prefix(f"openjdk={version}") / "lib/jvm"

        def test_javac_has_whole_stacks(self):
            with zipfile.ZipFile(self.home / "lib/src.zip") as sources:
                files = [sources.extract(name, self.tmp) for name in sources.namelist()
                         if name.startswith("java.base/java/util/stream/") and name.endswith(".java")]
            counts = without_places(self.java_profile(
                "javac.jvm.Gen", "Compile", "-nowarn", "--patch-module", f"java.base={self.tmp}/java.base",
                "-d", self.tmp / "classes", *files, samples=2000, skip_late=True))
            self.assertMostly(counts, f"{TO_MAIN}Compile.main;(?!.*{CUT})", 0.98)
            self.assertLess(matching(counts, r"\[unknown\]"), counts.total() / 100)

    Version.__name__ = Version.__qualname__ = f"Java{version}"
    return Version


Java11 = of_version(11)


class Java21(of_version(21)):  # type: ignore[misc]
    def test_a_virtual_thread_stands_on_its_carrier(self):
        counts = without_places(self.java_profile("Shapes.spin", "Shapes", "virtual"))
        self.assertMostly(counts, ON_CARRIER)

    def test_a_virtual_thread_with_frames_in_the_heap_is_cut_and_skips_none(self):
        cut = f"^{CUT};(.*;)?Shapes.task;Shapes.spin$"
        with self.java("-Xint", "-Dyields=true", "Shapes", "virtual") as process:
            process.wait_until(lambda: matching(without_places(self.stacks_of(process)), cut), "a cut", interval=0)
            counts = without_places(self.stacks_of(process))
        self.assertNever(counts, f"^(?!{CUT}|{ON_CARRIER}).*Shapes.task;Shapes.spin$")

    def test_a_collectors_barrier_keeps_its_callers(self):
        right = f"{TO_MAIN}Shapes.main;Shapes.barriers(;Shapes.allocate|;Shapes.scatter(;Shapes.store)?)?(;(?!Shapes)[^;]+)*$"
        counts = without_places(self.java_profile(
            "Shapes.store;ZBarrier", AT_ONCE, *never_inline("Shapes::*"), "-XX:+UseZGC", "-XX:+ZGenerational", "-Xmx256m",
            "Shapes", "barriers", samples=1000))
        self.assertNever(counts, f"^(?!{CUT})(?!{right})")
        self.assertMostly(counts, right, 0.98)

    def test_collectors_that_unload_concurrently_give_no_wrong_name(self):
        for collector in "G1", "Z", "Shenandoah":
            with self.subTest(collector):
                self.assertTenantsAreTrue(f"-XX:+Use{collector}GC", "-XX:+ExplicitGCInvokesConcurrent")


class Java25(Java21):
    @classmethod
    def jdk(cls):
        return conda_prefix("openjdk=25") / "lib/jvm"
