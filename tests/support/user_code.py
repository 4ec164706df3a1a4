"""Building the programs in tests/fixtures/user_code, and reading their user stacks."""

import collections
import re
import subprocess
import tempfile
from pathlib import Path

from .answers import row
from .case import TestCase
from .daemon import Daemon
from .paths import ARCH, IN_GUEST, ROOT
from .process import run, wait_for

SOURCES = ROOT / "tests/fixtures/user_code"
OWN_SOURCES = SOURCES / "arch" / ARCH
TRUNCATED = "[truncated]"

# How glibc gets to main. Only its debug file has the middle name.
TO_MAIN = r"_start;__libc_start_main;[^;]+;main"

# An instruction that jumps to itself.
ENDLESS_LOOP = {"amd64": b"\xeb\xfe", "arm64": b"\x00\x00\x00\x14"}[ARCH]


def build(output, *arguments, name="hot", compiler="gcc"):
    """Compiles as a distribution does. Arguments that name a fixture stand for it."""
    words = [next((folder / word for folder in (SOURCES, OWN_SOURCES) if (folder / word).is_file()), word)
             for word in map(str, arguments)]
    run(compiler, "-O2", "-fomit-frame-pointer", "-fno-toplevel-reorder", "-D_GNU_SOURCE", f"-DNAME={name}",
        "-o", output, *words)
    return output


def build_stacks(folder, *flags):
    uncharted = build(folder / "uncharted.o", "-c", "uncharted.c", "-fno-omit-frame-pointer",
                      "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", *flags)
    return build(folder / "stacks", "stacks.c", "unusual.S", uncharted, *flags)


def address_of(program, function):
    return int(re.search(rf"(?m)^ *\d+: (\w+) .* {function}$", run("readelf", "-sW", program).stdout)[1], 16)


def distinct_builds(program, count):
    """Copies beside the program, each with a build-id of its own, so that none shares a table."""
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1])
    code = program.read_bytes()
    copies = [program.with_name(f"once{number}") for number in range(count)]
    for number, copy in enumerate(copies):
        copy.write_bytes(code.replace(build_id, number.to_bytes(len(build_id), "big")))
        copy.chmod(0o755)
    return copies


def user_stacks(stacks):
    """Counts the user frames of folded stacks, as "root;...;leaf"."""
    counts = collections.Counter()
    for stack, samples in stacks:
        frames = [frame for frame in stack[1:] if not frame.endswith("_[k]")]
        if frames:
            counts[";".join(frames)] += samples
    return counts


def without_places(counts):
    """The same counts, with no file and line after a script's frames."""
    names = collections.Counter()
    for stack, samples in counts.items():
        names[re.sub(r" \([^;]*\)(?=;|$)", "", stack)] += samples
    return names


def matching(counts, pattern):
    return sum(samples for stack, samples in counts.items() if re.search(pattern, stack))


class UserCodeTest(TestCase):
    """Tests that share one daemon, and a folder for what they all run."""

    config = ""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="kheat-test-")))
        cls.kheatd = cls.enterClassContext(
            Daemon("--frequency", 99 if IN_GUEST else 999, config=cls.config))

    def profile(self, *filters, daemon=None, samples=30):
        """The user stacks of running code, from a stretch in which its tables were loaded."""
        daemon = daemon or self.kheatd
        counts = collections.Counter()
        # A guest takes a tenth of the samples, and is slow to start each client.
        stretch = "1s" if IN_GUEST else "100ms"

        def is_enough():
            before = daemon.counter("user_stacks.truncated.table_not_loaded")
            stacks = user_stacks(daemon.stacks("--for", stretch, *filters))
            status = daemon.json("status")["counters"]
            if status["user_stacks.truncated.table_not_loaded"] != before:
                counts.clear()
            # In a guest the request is often about the client that asks, so earlier stretches stay.
            elif not status["user_files.requests_pending"]:
                counts.update(stacks)
            return counts.total() >= samples

        wait_for(is_enough, "samples with every table loaded", interval=0)
        return counts

    def run_and_profile(self, *command, samples=30, **options):
        with self.spawn(*command, **options) as process:
            return self.profile("--pid", process.pid, samples=samples)

    def past(self, *filters, daemon=None):
        """The folded stacks of everything so far."""
        daemon = daemon or self.kheatd
        daemon.kheat("top", "--for", "10ms")
        return daemon.stacks("--since", "10m", *filters)

    def assertMostly(self, counts, pattern, at_least=0.85):
        """Leaves room for a program's start, and for its looks at the clock."""
        self.assertGreaterEqual(matching(counts, pattern), at_least * max(counts.total(), 1),
                                f"{pattern} in {counts.most_common(6)}; it misses "
                                f"{[each for each in counts.most_common() if not re.search(pattern, each[0])][:6]}")

    def assertNever(self, counts, pattern):
        self.assertEqual([stack for stack in counts if re.search(pattern, stack)], [])

    def assertBound(self, daemon, name, words, *selection):
        """Both an answer and plain `status` name the bound, in these words."""
        self.assertGreater(row({"rows": daemon.json("top", *selection)["bounds"]}, name)["samples"], 0)

        def text_of(*command):
            done = daemon.kheat(*command)
            return " ".join((done.stdout + done.stderr).split())

        self.assertIn(words, text_of("top", *selection))
        wait_for(lambda: words in text_of("status"), f"{words!r} in status")

    def script_under_daemon(self, script, config=""):
        """Runs in self.tmp, once its daemon is sampling. It yields the CPUs to that."""
        shell = self.spawn("nice", "sh", "-c", f"read go; {script}", cwd=self.tmp, stdin=subprocess.PIPE)
        daemon = self.daemon("--frequency", 999, pid=shell.pid, config=config)
        shell.popen.stdin.close()
        return shell, daemon

    def wait_for_stack(self, pid, pattern, daemon=None):
        """A pid of None stands for any process."""
        def sampled():
            stacks = (daemon or self.kheatd).stacks("--for", "100ms", *(["--pid", pid] if pid else []))
            return matching(user_stacks(stacks), pattern)

        wait_for(sampled, f"a stack like {pattern}", interval=0)
