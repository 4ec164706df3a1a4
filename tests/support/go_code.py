"""What holds for Go with C, in every version."""

import os

from .process import run
from .user_code import SOURCES, matching

TO_GO_MAIN = r"^runtime.goexit[^;]*;runtime.main;main.main;"
# A stripped program has no names for its C.
IN_C = r"[^;]*Cfunc_c_\w+[^;]*;runtime.cgocall;runtime.asmcgocall[^;]*;(c_\w+|cgo\+0x\w+)"
CALLED_BACK = (rf"main.relay;{IN_C};calledBack;crosscall2;runtime.cgocallback[^;]*;"
               r"(runtime.cgocallbackg[^;]*;)+[^;]+;main.calledBack;")


class CgoTests:
    """To be mixed into a UserCodeTest."""

    go = "go"
    mode = "exe"
    flags = ""  # the linker's

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.program = cls.folder / "cgo"
        run(cls.go, "build", f"-buildmode={cls.mode}", f"-ldflags={cls.flags}",
            "-o", cls.program, SOURCES / "cgo.go",
            env={**os.environ, "GOCACHE": str(cls.folder / "go"), "GOTOOLCHAIN": "local", "CGO_ENABLED": "1",
                 "CC": "gcc"})

    def test_time_in_c_belongs_to_its_go_callers(self):
        stacks = self.run_and_profile(self.program, "calls", samples=400)
        self.assertMostly(stacks, f"{TO_GO_MAIN}main.heavyCaller;{IN_C};", 0.55)
        self.assertMostly(stacks, f"{TO_GO_MAIN}main.lightCaller;{IN_C};", 0.12)
        self.assertNever(stacks, r"^\[truncated\].*asmcgocall[^;]*;")

    def test_callbacks_stand_among_their_c_frames_after_the_stack_has_moved(self):
        stacks = self.run_and_profile(self.program, "callbacks", samples=200)
        twice = TO_GO_MAIN + CALLED_BACK * 2
        self.assertMostly(stacks, twice + "main.count", 0.1)
        self.assertMostly(stacks, twice + f"main.lightCaller;{IN_C}", 0.1)

    def test_work_on_the_system_stack_has_its_goroutine(self):
        stacks = self.run_and_profile(self.program, "system", samples=100)
        self.assertMostly(stacks, TO_GO_MAIN + "main.describe;runtime.Stack;runtime.systemstack[^;]*;", 0.7)

    def test_a_look_at_the_clock_has_its_goroutine(self):
        stacks = self.run_and_profile(self.program, "clock", samples=100)
        self.assertGreater(matching(stacks, TO_GO_MAIN + "main.clock;.*time.now[^;]*;"), 20, stacks)
