"""A kernel sample is named by the code that was at its address when it was taken."""

import json
import re

from support import GUEST_EVENT, WORKLOADS, Daemon, Module, TestCase, kheat, misnamed, names, row, run
from support.machine import not_on

# A program starts at a random offset into its allocation.
BPF_START_JITTER = 256


class Names(TestCase):
    """The scenarios. Each subclass runs some of them against one daemon."""

    config = ""

    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon(config=cls.config))

    def burn_in_turn(self, **parameters):
        """Loads burn_a, then burn_b at the same address, for a second or so each."""
        # The kernel frees a module's memory lazily, and reuses it only once it has.
        for _ in range(5):
            addresses = set()
            for name in ("burn_a", "burn_b"):
                with Module(name, cpu=1, **parameters) as module:
                    addresses.add(module.text_address())
                    self.kheatd.catch_up()
            if len(addresses) == 1:
                return self.kheatd.catch_up()
        self.fail("burn_b never took burn_a's address")

    def assert_modules_keep_their_samples(self, at_least):
        stacks = self.kheatd.stacks("--since", "10m", "--comm", "burn_?")
        self.assertEqual(misnamed(stacks, "burn_[ab]"), [])
        for name in ("burn_a", "burn_b"):
            own = [(stack, samples) for stack, samples in stacks if stack[0] == name]
            # It need not be the leaf: an NMI also samples the interrupts that arrive meanwhile.
            self.assertShare(sum(samples for stack, samples in own if f"{name}_spin_[k]" in stack),
                             sum(samples for _, samples in own), at_least)

    def run_programs_in_turn(self, count, seconds, prefix):
        """Returns the stacks of the thread that ran them."""
        output = run(WORKLOADS / "bpf_turns", count, seconds, prefix).stdout
        addresses = [int(line.split()[1], 16) for line in output.splitlines()]
        reuses = sum(abs(a - b) < BPF_START_JITTER for a, b in zip(addresses, addresses[1:]))
        self.assertGreater(reuses, count // 2, "the kernel did not reuse the address")
        self.kheatd.catch_up()
        return self.kheatd.stacks("--since", "10m", "--comm", f"{prefix}_*")


class LoadedLater(Names):
    def test_modules_that_share_an_address_keep_their_own_samples(self):
        self.burn_in_turn(init_ms=300)
        self.assert_modules_keep_their_samples(at_least=0.8)

        top = self.kheatd.json("top", "--since", "10m", "--module", "burn_?")
        modules = self.kheatd.json("modules", "--since", "10m")
        self.assertEqual(modules["event"], GUEST_EVENT)
        events = self.kheatd.json("events")["rows"]
        for name in ("burn_a", "burn_b"):
            self.assertGreater(row(top, f"{name}_init", module=name, kind="module")["total"], 5)
            self.assertFalse(row(modules, name, kind="module")["loaded"])
            self.assertEqual([each["kind"] for each in events if each["name"] == name][:2],
                             ["load", "unload"])

    def test_module_that_burns_and_then_fails_to_load_is_named(self):
        failure = run("insmod", Module.file("init_fails"), "init_ms=700", status=1)
        self.assertIn("No such device", failure.stderr)
        self.kheatd.catch_up()
        top = self.kheatd.json("top", "--since", "10m", "--module", "init_fails")
        self.assertGreater(row(top, "init_fails_init", module="init_fails")["total"], 15)
        self.assertNotIn("init_module", names(top))

    def test_programs_that_share_an_address_keep_their_own_samples(self):
        stacks = self.run_programs_in_turn(12, 0.15, "turn")
        self.assertEqual(misnamed(stacks, r"turn_\d+"), [])
        self.assertShare(sum(n for stack, n in stacks if "[unknown]_[k]" in stack),
                         sum(n for _, n in stacks), at_most=0.05)
        modules = self.kheatd.json("modules", "--since", "10m", "--module", "bpf:turn_*")
        charged = [each for each in modules["rows"] if each["charged"]]
        self.assertShare(len(charged), 12, at_least=0.8)
        self.assertEqual({(each["kind"], each["loaded"]) for each in charged}, {("bpf", False)})

    def test_loading_programs_never_reads_kallsyms(self):
        reads = self.kheatd.counter("kernel_symbols.kallsyms_reads")
        run(WORKLOADS / "bpf_churn", 2000, 50, 100)
        self.kheatd.catch_up()
        self.assertEqual(self.kheatd.counter("kernel_symbols.kallsyms_reads"), reads)

    @not_on("6.12-nmi", "arm64")  # It has no nf_tables.
    def test_unused_nf_tables_gets_no_sample_and_only_code_is_a_frame(self):
        # Its per-CPU variables are the nearest symbols below every user address.
        self.module("nf_tables")
        self.workload("spin")
        self.workload("syscalls")
        since = self.kheatd.catch_up()
        self.kheatd.wait_until(lambda: "spin_leaf" in names(self.kheatd.json("top", "--for", "1s")),
                               "the spinner's names")
        top = self.kheatd.json("top", "--since", since)
        self.assertGreater(row(top, "spin_leaf")["self"], 0)
        self.assertEqual([each for each in top["rows"] if each["module"] == "nf_tables"], [])

        everything = self.kheatd.json("top", "--since", "10m")["rows"]
        framed = {each["name"] for each in everything if each["kind"] == "vmlinux"}
        framed = {name for name in framed if not re.match(r"\[|vmlinux\+0x", name)}
        listed = run("grep", "-Fwf", "-", "/proc/kallsyms", input="\n".join(framed),
                     env={"LC_ALL": "C"}).stdout
        self.assertGreater(len(framed), 10)
        self.assertEqual(framed - set(re.findall(r"^\w+ [tTwW] (\S+)$", listed, re.M)), set())


class LoadedEarlier(TestCase):
    def test_runaway_module_and_program_that_predate_the_daemon_are_named(self):
        # The module is unsigned, so /proc/modules shows its taint. Its thread never sleeps, so a
        # daemon that waited for tasks RCU would neither start nor exit.
        self.module("burn_a", cpu=1, stubborn=1)
        self.workload("bpf_turns", 1, 0, "early").wait_for_log("early_0")
        modules = json.loads(kheat("modules", "--standalone", "--for", "1s", "--json").stdout)
        module = row(modules, "burn_a", kind="module", loaded=True)
        self.assertEqual(module["hottest_function"], "burn_a_spin")
        self.assertGreater(row(modules, "early_0", kind="bpf", loaded=True)["self"], 0)


class WithoutKernelHooks(Names):
    """As on a kernel that lacks them. Samples may go unnamed, but none is misnamed."""

    config = '[sampling]\ndisable = ["module_tracepoints", "preempt_count"]'

    def test_status_says_what_is_off(self):
        for name in ("module_tracepoints", "preempt_count"):
            feature = self.kheatd.feature(name)
            self.assertFalse(feature["on"])
            self.assertTrue(feature["reason"])

    def test_modules_are_never_misnamed(self):
        self.burn_in_turn()
        self.assert_modules_keep_their_samples(at_least=0)

    def test_contexts_are_told_from_the_stack(self):
        self.module("timer_burn", cpu=1)
        timer = self.kheatd.wait_until(self.timer_row, "timer_burn to be named")
        self.assertShare(timer["contexts"].get("softirq", 0), timer["charged"], at_least=0.9)

    def timer_row(self):
        modules = self.kheatd.json("modules", "--for", "1s", "--module", "timer_burn")
        return modules["rows"] and row(modules, "timer_burn")
