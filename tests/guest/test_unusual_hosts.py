"""What only some hosts do: run guests, or skip a tracepoint's program."""

from support import WORKLOADS, TestCase, names, row, run
from support.machine import handler_threads_on_cpu_0, not_on

ARCHITECTURES = ["amd64"]


class UnusualHosts(TestCase):
    def test_host_code_in_a_vcpus_thread_is_not_the_guests(self):
        daemon = self.daemon(cpu=0)
        self.module("world_switch", cpu=1)
        top = daemon.json("top", "--for", "1s", "--comm", "world_switch")
        self.assertNotIn("[guest]", names(top))
        self.assertShare(row(top, "world_switch_thread")["total"], top["matched"], at_least=0.8)

    @not_on("6.12-rt", "amd64")  # Its KVM needs a constant TSC, which QEMU does not emulate.
    def test_sample_that_ends_a_guests_run_is_the_guests(self):
        self.module("kvm_amd")
        daemon = self.daemon(cpu=0)
        self.spawn(WORKLOADS / "tiny_vm", 10**8, cpu=1)
        top = daemon.json("top", "--for", "3s", "--cpu", 1, "--limit", 1000)
        self.assertGreater(row(top, "[guest]")["self"], 0)
        contexts = daemon.json("top", "--by", "context", "--since", top["from"], "--until", top["to"], "--cpu", 1)
        self.assertEqual(row(contexts, "guest")["self"], row(top, "[guest]")["self"])

    @not_on("5.10", "amd64")  # It skips no program.
    def test_module_is_named_though_the_kernel_skipped_the_report_of_its_load(self):
        self.enterContext(handler_threads_on_cpu_0())
        daemon = self.daemon(cpu=0)
        run("mount", "-t", "bpf", "bpf", self.tmp)
        self.addCleanup(run, "umount", self.tmp)
        run("bpftool", "prog", "pin", "name", "kheat_mod_load", self.tmp / "load")
        with self.module("hold_program", pinned=self.tmp / "load"):
            self.module("burn_a", cpu=1)
        daemon.catch_up()
        modules = daemon.json("modules", "--for", "1s", "--cpu", 1)
        self.assertEqual(daemon.counter("kernel_symbols.module_events_lost"), 1)
        self.assertFillsKernelThreads(modules, "burn_a")
