"""JavaScript's tests on other versions of Node.js. For the matrix: `./dev test native --from tests/native/versions`.

conda-forge builds these with V8 in a shared library.
"""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import test_javascript
from support import run, wait_for
from support.conda import conda_prefix
from test_javascript import CHAIN_CALLERS, INTERPRETER, TURBOFAN, NodeTest, without_places


class Node22(test_javascript.JavaScript):
    @classmethod
    def find_node(cls):
        return conda_prefix("nodejs=22") / "bin/node"


class Node24(test_javascript.JavaScript):
    has_maglev = True

    @classmethod
    def find_node(cls):
        return conda_prefix("nodejs=24") / "bin/node"

    def test_a_call_from_a_function_that_maglev_inlined_has_all_its_frames(self):
        counts = self.warm_profile("leaf", *test_javascript.MAGLEV, "--max-maglev-inlined-bytecode-size=30", "chain.js")
        self.assertMostly(counts, f";{CHAIN_CALLERS};leaf [^;]+$")


class Stripped(NodeTest):
    def test_frames_need_no_symbol_table(self):
        stripped = shutil.copy(self.node, self.tmp)
        run("strip", stripped)
        self.node = stripped
        for tier in INTERPRETER, TURBOFAN:
            with self.subTest(tier):
                self.assertMostly(without_places(self.warm_profile("leaf", *tier, "chain.js")),
                                  r"^_start;[^[]*;outer;middle;leaf(;node\+0x\w+)*$", 0.98)


class Unknown(NodeTest):
    @classmethod
    def find_node(cls):
        return conda_prefix("nodejs=18") / "bin/node"

    def test_an_older_version_has_native_frames_and_a_notice(self):
        with self.start("chain.js") as process:
            wait_for(lambda: "V8 10.2" in self.kheatd.feature("javascript_frames").get("reason", ""), "the notice")
            stacks = self.profile("--pid", process.pid)
        self.assertMostly(stacks, r"node::Start;.*\[unknown\]$")
        self.assertNever(stacks, r"\.js")
