"""Who pays for a sample, and in which context."""

import re

from support import ARCH, GUEST_EVENT, WORKLOADS, Daemon, TestCase, names, row
from support.machine import PREEMPT_RT, handler_threads_on_cpu_0, not_on

SYSCALL_ENTRY = {"amd64": "do_syscall_64", "arm64": "el0_svc"}[ARCH]

# That kernel cannot attach a trampoline to a kernel function.
needs_fexit = not_on("6.1", "arm64")


class Charging(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(handler_threads_on_cpu_0())
        cls.kheatd = cls.enterClassContext(Daemon(cpu=0))

    def modules_on_cpu_1(self, seconds=2):
        modules = self.kheatd.json("modules", "--for", f"{seconds}s", "--cpu", 1)
        self.assertEqual(modules["event"], GUEST_EVENT)
        return modules

    def trace(self, program):
        self.workload("bpf_attach", WORKLOADS / "tracers.bpf.o", program).wait_for_log("ready")
        self.workload("syscalls", cpu=1).wait_for_log("ready")

    def test_module_pays_for_the_core_functions_that_it_calls(self):
        self.module("via_core", cpu=1)
        modules = self.modules_on_cpu_1()
        module = row(modules, "via_core")
        self.assertEqual(names(modules)[0], "via_core")
        self.assertFillsKernelThreads(modules, "via_core")
        self.assertShare(module["self"], module["charged"], at_most=0.1)
        self.assertShare(module["contexts"]["kthread"], module["charged"], at_least=0.95)
        self.assertEqual(sum(each["charged"] for each in modules["rows"]), modules["kernel"])

        tree = self.kheatd.json("tree", "--since", modules["from"], "--module", "via_core",
                                "--callers", module["hottest_function"])
        self.assertEqual(module["hottest_module"], "vmlinux")
        self.assertIn("via_core_checksum", str(tree["rows"]))

    def test_timer_is_softirq_work_that_the_interrupted_module_does_not_pay_for(self):
        self.module("burn_a", cpu=1)
        self.module("timer_burn", cpu=1)
        modules = self.modules_on_cpu_1()
        timer, interrupted = row(modules, "timer_burn"), row(modules, "burn_a")
        self.assertShare(timer["charged"], modules["kernel"], at_least=0.1)
        self.assertEqual(timer["contexts"], {"softirq": timer["charged"]})
        self.assertEqual(interrupted["contexts"], {"kthread": interrupted["charged"]})
        self.assertLessEqual(interrupted["total"] + timer["total"], modules["kernel"])

        threads = self.kheatd.json("top", "--by", "thread", "--since", modules["from"],
                                   "--module", "timer_burn")
        self.assertIn("ktimers/1" if PREEMPT_RT else "burn_a (interrupted)", names(threads))

    def test_soft_interrupts_in_ksoftirqd_are_its_own_work(self):
        self.module("tasklet_burn", cpu=1)
        threads = self.kheatd.json("top", "--by", "thread", "--for", "1s", "--module", "tasklet_burn")
        # ktimers runs whichever soft interrupts are pending, and not only the timers.
        own = sum(each["self"] for each in threads["rows"] if each["name"] in ("ksoftirqd/1", "ktimers/1"))
        self.assertShare(own, threads["matched"], at_least=0.5)
        self.assertFalse({"ksoftirqd/1 (interrupted)", "ktimers/1 (interrupted)"} & set(names(threads)))

    def test_timer_on_an_idle_cpu_is_work_and_the_rest_is_idle(self):
        self.module("timer_burn", cpu=1)
        modules = self.modules_on_cpu_1(seconds=1)
        self.assertGreater(row(modules, "timer_burn")["contexts"]["softirq"], 5)
        self.assertGreater(modules["idle"], 0)

    def test_system_call_has_its_kernel_stack_below_its_user_stack(self):
        self.workload("syscalls", cpu=1).wait_for_log("ready")
        contexts = self.kheatd.json("top", "--by", "context", "--for", "1s", "--comm", "syscalls")
        self.assertEqual(names(contexts)[0], "syscall")
        # An emulator delivers many samples late, in user code or a softirq, and an NMI finds many in
        # the tick's handler. Their stacks tell which.
        stacks = self.kheatd.stacks("--since", contexts["from"], "--until", contexts["to"], "--comm", "syscalls")
        in_call = sum(count for frames, count in stacks if f"{SYSCALL_ENTRY}_[k]" in frames
                      and not re.search("softirq|do_interrupt_handler", ";".join(frames)))
        self.assertAlmostEqual(row(contexts, "syscall")["self"] / contexts["matched"],
                               in_call / sum(count for _, count in stacks), delta=0.1)

        def hottest_stack_is_whole():
            stacks = self.kheatd.stacks("--for", "1s", "--comm", "syscalls")
            return re.match(rf"syscalls;.*main;.*{SYSCALL_ENTRY}_\[k\];.*vfs_read_\[k\];",
                            ";".join(max(stacks, key=lambda pair: pair[1])[0]))

        self.kheatd.wait_until(hottest_stack_is_whole, "libc's unwind table")

    @needs_fexit
    def test_tracer_does_not_pay_for_the_function_that_it_traces(self):
        self.trace("cheap_fexit")
        modules = self.modules_on_cpu_1(seconds=1)
        trampoline = row(modules, kind="trampoline")
        self.assertShare(trampoline["charged"], modules["kernel"], at_most=0.1)
        self.assertShare(row(modules, "vmlinux")["charged"], modules["kernel"], at_least=0.8)

    @needs_fexit
    def test_tracer_pays_for_its_helpers(self):
        self.trace("costly_fexit")
        modules = self.modules_on_cpu_1(seconds=1)
        tracer = row(modules, "costly_fexit", kind="bpf")
        self.assertShare(tracer["charged"], modules["kernel"], at_least=0.5)
        self.assertLess(tracer["self"], tracer["charged"])
