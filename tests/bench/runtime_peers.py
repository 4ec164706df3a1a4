"""Real programs in each runtime, and another profiler's view of the same run.

Each `run` returns that profiler's stacks, as counts of tuples of function keys, outermost first. `key` makes
the same key of one of kheat's frames. `blind_to` matches those of kheat's stacks that the peer leaves out.
"""

import collections
import json
import re
import shutil
import zipfile
from pathlib import Path

from support import run
from support.conda import conda_prefix
from support.user_code import build

PYTHON = "/usr/bin/python3"
STANDARD_LIBRARY = Path("/usr/lib/python3.11")
# py-spy stops the program for each sample. When it falls behind, it samples deep stacks several times over.
PY_SPY_RATE = 67
ACORN = "internal/deps/acorn/acorn/dist/acorn"  # Node's own copy
NO_INLINING = "--no-turbo-inlining", "--no-maglev-inlining"
TYPESCRIPT = Path("/usr/share/nodejs/typescript/lib")


def folded(text, key):
    counts = collections.Counter()
    for line in text.splitlines():
        stack, _, samples = line.rpartition(" ")
        counts[tuple(filter(None, map(key, stack.split(";"))))] += int(samples)
    return counts


class Python:
    setting, program, peer = "python", "python3", "py-spy"
    blind_to = None

    def __init__(self, folder):
        self.folder = folder
        self.spy = conda_prefix("py-spy=0.4") / "bin/py-spy"
        sources = sorted(STANDARD_LIBRARY.glob("*.py"))
        self.programs = {"pyflakes": ["-m", "pyflakes", *sources * 6],
                         "lib2to3": ["-W", "ignore", "-m", "lib2to3", "--no-diffs", "-n", "-w", "-o", folder / "out",
                                     *sources]}

    @staticmethod
    def key(frame):
        """py-spy leaves a method's class out."""
        found = re.fullmatch(r"(?:.*\.)?([^.]+) \((?:.*/)?([^/]+\.py):\d+\)", frame)
        return found and f"{found[1]} ({found[2]})"

    def run(self, execute, arguments):
        output = self.folder / "py-spy.txt"
        execute("sh", "-c", '"$@" >/dev/null 2>&1; true', "-", self.spy, "record", "--format", "raw", "--rate", PY_SPY_RATE,
                "--duration", 30, "--full-filenames", "-o", output, "--", PYTHON, *arguments)
        return folded(output.read_text(), self.key)

    def chain(self, depth):
        script = self.folder / "chain.py"
        script.write_text("".join(f"def step_{n}(): step_{n + 1}()\n" for n in range(2, depth))
                          + f"def step_{depth}():\n    while True: pass\nstep_2()\n")
        return [PYTHON, script]


class Java:
    """async-profiler is in no registry that the project uses. The peer samples as it does: a timer of CPU time, and
    the JVM's own AsyncGetCallTrace."""

    setting, program, peer = "java", "*", "AsyncGetCallTrace"
    blind_to = "AsyncGetCallTrace|on_timer|write_method"

    def __init__(self, folder):
        self.folder = folder
        home = conda_prefix("openjdk=21") / "lib/jvm"
        self.bin = home / "bin"
        self.agent = build(folder / "agent.so", Path(__file__).with_name("call_trace_agent.c"), "-shared", "-fPIC",
                           f"-I{home}/include", f"-I{home}/include/linux")
        with zipfile.ZipFile(home / "lib/src.zip") as sources:
            sources.extractall(folder, [name for name in sources.namelist() if name.startswith(("java.xml/", "java.desktop/"))])
        for module in "java.xml", "java.desktop":
            (folder / f"{module}.txt").write_text("\n".join(map(str, (folder / module).rglob("*.java"))))
        self.programs = {
            "javac": ["-m", "jdk.compiler/com.sun.tools.javac.Main", "-nowarn", "-d", folder / "classes",
                      "--patch-module", f"java.desktop={folder}/java.desktop", f"@{folder}/java.desktop.txt"],
            "javadoc": ["-m", "jdk.javadoc/jdk.javadoc.internal.tool.Main", "-quiet", "-Xdoclint:none",
                        "--ignore-source-errors", "-private", "-d", folder / "pages",
                        "--patch-module", f"java.xml={folder}/java.xml", f"@{folder}/java.xml.txt"]}

    @staticmethod
    def key(frame):
        found = re.fullmatch(r"(\S+) \(\S+\.java:\d+\)", frame)
        return found and found[1]

    def run(self, execute, arguments):
        output = self.folder / "traces.txt"
        execute("sh", "-c", '"$@" >/dev/null 2>&1; true', "-", self.bin / "java", f"-agentpath:{self.agent}={output}",
                "--disable-@files", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", *arguments)
        # The classes that the JVM generates have no source.
        return folded(output.read_text(), lambda name: not re.search(r"\$\$Lambda|LambdaForm\$|\$Holder\.", name) and name)

    def chain(self, depth):
        source = self.folder / "Chain.java"
        steps = "".join(f"static long step_{n}(long x) {{ return step_{n + 1}(x) + 1; }}\n" for n in range(2, depth))
        source.write_text(f"""public class Chain {{ {steps}
            static long step_{depth}(long x) {{ for (int i = 0; i < 5000; i++) x = x * 31 + (x >>> 7); return x; }}
            public static void main(String[] a) {{ for (long x = 1; ; ) x = step_2(x); }} }}""")
        run(self.bin / "javac", source)
        return [self.bin / "java", "-XX:-Inline", "-cp", self.folder, "Chain"]


class JavaScript:
    setting, program, peer = "javascript", "*", "--cpu-prof"
    # The collector runs on behalf of no script, as --cpu-prof sees it.
    blind_to = r"::Heap::(Perform|Collect)Garbage|CpuProfile|Sampler::|inspector"
    flags = ()

    def __init__(self, folder):
        self.folder = folder
        home = conda_prefix("nodejs=24")
        self.node = home / "bin/node"
        big = shutil.copy(TYPESCRIPT / "typescript.js", folder)
        tsc = [TYPESCRIPT / "tsc.js", "--noEmit", "--allowJs", "--checkJs"]
        npm = sorted((home / "lib/node_modules/npm").rglob("*.js"))
        self.programs = {"acorn": ["--expose-internals", "-e", f"const code = fs.readFileSync('{big}', 'utf8');"
                                   f"for (let i = 0; i < 40; i++) require('{ACORN}').parse(code, {{ecmaVersion: 2020}})"],
                         "tsc on npm": [*tsc, "--target", "es2020", *npm],
                         # Its analysis of flow recurses far deeper than 256 frames in a file of this size.
                         "tsc on itself": [*tsc, big]}

    @staticmethod
    def key(frame):
        found = re.fullmatch(r"(.+) \((?:.*/)?([^/]+):\d+\)", frame)
        return found and f"{found[1]} ({found[2]})"

    def run(self, execute, arguments):
        execute("sh", "-c", '"$@" >/dev/null 2>&1; true', "-", self.node, "--cpu-prof", "--cpu-prof-dir", self.folder,
                "--cpu-prof-name", "profile.json", *self.flags, *arguments)
        profile = json.loads((self.folder / "profile.json").read_text())
        nodes = {node["id"]: node for node in profile["nodes"]}
        stacks, unvisited = {}, [(profile["nodes"][0], ())]
        while unvisited:
            node, stack = unvisited.pop()
            name, url = node["callFrame"]["functionName"], node["callFrame"]["url"]
            stacks[node["id"]] = stack + ((f"{name or '(anonymous)'} ({url.rpartition('/')[2]})",) if url else ())
            unvisited += [(nodes[child], stacks[node["id"]]) for child in node.get("children", [])]
        return collections.Counter(stacks[sample] for sample in profile["samples"] if self.counts(nodes[sample]))

    def counts(self, leaf):
        return True

    def chain(self, depth):
        script = self.folder / "chain.js"
        script.write_text("".join(f"function step_{n}(x) {{ return step_{n + 1}(x) + 1; }}\n" for n in range(1, depth))
                          + f"function step_{depth}(x) {{ for (let i = 0; i < 5000; i++) x = (x * 31 + i) | 0; return x; }}\n"
                          + "for (let x = 1; ; ) x = step_1(x) & 1023;\n")
        return [self.node, *NO_INLINING, script]


class PlainJavaScript(JavaScript):
    """Without the samples that --cpu-prof gives to a caller. It knows no inlined functions in the frame that runs, and
    it skips the function that has called a builtin without a frame. It also counts the time in which V8's other threads
    keep the script from a CPU, so there are none."""

    peer = "--cpu-prof, without inlining, builtins and threads"
    blind_to = JavaScript.blind_to + r"|;(Builtins_\w+(?<!Handler)|\[unknown\])$"
    flags = *NO_INLINING, "--single-threaded", "--no-prof-browser-mode"  # the last makes builtins leaves

    def counts(self, leaf):
        return bool(leaf["callFrame"]["url"])


RUNTIMES = Python, Java, JavaScript, PlainJavaScript
