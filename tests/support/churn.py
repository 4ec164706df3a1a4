"""What comes and goes during the soak, beside the kernel's code: runtimes, and a receiver of pushes."""

import collections
import itertools
import queue
from pathlib import Path

from .otlp import OtlpReceiver, samples_in_protobuf
from .paths import ROOT
from .process import PATIENCE, Process, run

SCRIPTS = ROOT / "tests/fixtures/runtimes"
JDK = Path("/usr/lib/jvm/default-java")
NODE = Path("/usr/bin/node")


def installed_runtimes(folder):
    """The command of each runtime that this machine has, by the prefix of the names that it makes up."""
    commands = {"py": ["/usr/bin/python3", "-S", SCRIPTS / "python/turns.py"]}
    if JDK.exists():
        # Debian keeps this file in /etc, of which a guest has its own. javac needs it, even if it is empty.
        security = (JDK / "conf/security/java.security").resolve()
        security.parent.mkdir(parents=True, exist_ok=True)
        security.touch()
        run(JDK / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-d", folder,
            SCRIPTS / "java/turns/Turns.java", timeout=4 * PATIENCE)
        commands["jv"] = [JDK / "bin/java", "-XX:-UsePerfData", "-XX:+UseSerialGC", "-cp", folder, "Turns"]
    # Debian 12's own is 18, which kheat does not know.
    if NODE.exists() and run(NODE, "--version").stdout.startswith(("v20.", "v22.", "v24.")):
        commands["js"] = [NODE, "--expose-gc", SCRIPTS / "javascript/turns.js"]
    return commands


class RuntimeRotation:
    """Runs one runtime after another. No two of their functions have the same name."""

    FUNCTIONS, SECONDS_EACH = 5, 2

    def __init__(self, commands):
        self._commands = itertools.cycle(commands)
        self._firsts = itertools.count(1, self.FUNCTIONS)
        self._process = None

    def advance(self):
        """Starts the next process if the last one has ended."""
        if self._process:
            if self._process.running():
                return
            if self._process.wait() != 0:
                raise AssertionError(f"{self._process.command} failed:\n{self._process.log()}")
            self._process.close()
        self._process = Process(*next(self._commands), next(self._firsts), self.FUNCTIONS, self.SECONDS_EACH)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.close()


class ForgetfulReceiver(OtlpReceiver):
    """Answers before it decodes, which is slow under emulation, and keeps no sample once it is taken."""

    def __init__(self):
        self._bodies = queue.SimpleQueue()
        self._seen = collections.Counter()
        super().__init__()

    def accept(self, body, content_type):
        self._bodies.put(body)

    def take(self):
        """The samples that have come since the last call. A request that was sent again counts once.

        They have only their leaves, since an emulated Python cannot decode whole stacks as fast as they come.
        """
        samples = []
        while not self._bodies.empty():
            body = self._bodies.get()
            self._seen[hash(body)] += 1
            if self._seen[hash(body)] == 1:
                samples += samples_in_protobuf(body, depth=1)
        return samples

    def repeats(self):
        return self._seen.total() - len(self._seen)
