"""Uprobes move instructions and replace return addresses, and stacks read as they would without."""

from pathlib import Path

from support import ARCH, run
from support.user_code import TO_MAIN, UserCodeTest, address_of, build

ARCHITECTURES = [ARCH]
MATRIX_ONLY = True

TRACING = Path("/sys/kernel/tracing")


class Probes(UserCodeTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.program = build(cls.folder / "probed", "probed.c")
        if not (TRACING / "uprobe_events").exists():
            run("mount", "-t", "tracefs", "none", TRACING)

    def probe(self, kind, function):
        offset = address_of(self.program, function)
        name = f"{kind}_{function}"
        self.command(f"{kind}:kheat/{name} {self.program}:{offset:#x}")
        self.addCleanup(self.command, f"-:kheat/{name}")
        switch = TRACING / "events/kheat" / name / "enable"
        switch.write_text("1")
        self.addCleanup(switch.write_text, "0")

    def command(self, line):
        run("sh", "-c", f"echo '{line}' >>{TRACING}/uprobe_events")

    def test_return_probes_hide_no_caller(self):
        for function in "outer", "middle", "inner":
            self.probe("r", function)
        self.assertMostly(self.run_and_profile(self.program), f"^{TO_MAIN};outer;middle;inner$")

    def test_time_in_a_probe_belongs_to_the_probed_function(self):
        self.probe("p", "inner")
        self.probe("r", "middle")
        stacks = self.run_and_profile(self.program, "busy", samples=100)
        # A stack is cut while the kernel is in the middle of changing it.
        self.assertNever(stacks, rf"^(?!\[truncated\]|{TO_MAIN}(;outer(;middle(;inner)?)?)?$)")
        self.assertMostly(stacks, f"^{TO_MAIN}", 0.5)
        self.assertMostly(stacks, ";outer;middle;inner$", 0.1)
