"""Hardware events on an emulated PMU, whose every instruction takes four cycles."""

from support import WORKLOADS, Machine, TestCase, row
from support.events import counted_by_perf
from support.perf import PERF

MATRIX_ONLY = True
ARCHITECTURES = ["arm64"]
KERNELS = ["6.12"]
MACHINE = Machine(cpus=1, cycles_per_instruction=4)

LOOPS = WORKLOADS / "occurs", "loops", 300


class Counters(TestCase):
    time_limit = 600

    def test_cycles_and_instructions_give_ipc_and_agree_with_perf_stat(self):
        self.module("dropper")
        # Where two counters sample cycles at once, the emulator loses a tenth of them, under perf alone too.
        daemon = self.daemon(config='[sampling]\ndisable = ["cycles"]')
        since = daemon.catch_up()
        top = daemon.json("top", "-e", "cycles,instructions", "--", "sh", "-c",
                          f'{" ".join(map(str, LOOPS))}; echo 300000 >/proc/dropper', timeout=280)
        loop = row(top, "loop")
        self.assertAlmostEqual(loop["instructions_per_cycle"], 0.25, delta=0.02)
        modules = daemon.json("modules", "-e", "instructions,cycles", "--since", since)
        self.assertAlmostEqual(row(modules, "dropper")["instructions_per_cycle"], 0.25, delta=0.04)
        self.assertRegex(daemon.kheat("top", "-e", "cycles,instructions", "--since", since).stdout,
                         r"CYCLES +INSTRUCTIONS +IPC(.|\n)* 0\.2\d .* loop\n")
        for event, ours in ("cycles", loop["self_count"]), ("instructions", loop["other_counts"]["instructions"]):
            theirs = counted_by_perf(event, *LOOPS, perf=PERF)
            print(f"{event}: {ours} sampled, {theirs} by perf stat")
            self.assertAlmostEqual(ours / theirs, 1, delta=0.1)

    def test_raw_codes_and_the_pmus_own_names_are_the_same_event(self):
        daemon = self.daemon()
        pmu = next(each["name"] for each in daemon.json("events", "--list", "inst_retired")["rows"]).split("/")[0]
        names = ["instructions:u", "r8:u", "inst_retired:u", f"{pmu}/event=0x8,period=1000003/u"]
        top = daemon.json("top", "-e", ",".join(names), "--", *LOOPS, timeout=280)
        loop = row(top, "loop")
        for name in names[1:]:
            self.assertAlmostEqual(loop["other_counts"][name] / loop["self_count"], 1, delta=0.1, msg=name)
        self.assertEqual({each["kind"] for each in top["rows"] if each["self"] > 5}, {"user"})

    def test_an_event_that_the_processor_lacks_gets_the_reason(self):
        refusal = self.daemon().kheat("top", "-e", "branch-misses", "--for", "1h", status=1).stderr
        self.assertIn("this processor has no such event", refusal)
