"""kheat kvm, against a VM that makes a known number of exits. QEMU emulates SVM."""

from pathlib import Path

from support import WORKLOADS, TestCase, row, run, wait_for
from support.machine import not_on

ARCHITECTURES = ["amd64"]
TINY_VM = WORKLOADS / "tiny_vm"
ROUNDS = 200
VCPUS = 2

# A real-time kernel's KVM needs a constant TSC, which QEMU does not emulate.
needs_kvm = not_on("6.12-rt", "amd64")


class Kvm(TestCase):
    @needs_kvm
    def test_counts_are_exact_and_kvm_is_let_go(self):
        self.module("kvm_amd")
        daemon = self.daemon("--frequency", 11)
        answer = daemon.json("kvm", "--by", "vcpu", "--",
                             TINY_VM, ROUNDS, "-name", "guest=db,,1,debug-threads=on")
        run("rmmod", "kvm_amd", "kvm")

        for vcpu in range(VCPUS):
            cpuid = row(answer, vm="db,1", vcpu=vcpu, reason="cpuid")
            self.assertEqual((cpuid["count"], cpuid["user_space"]), (2 * ROUNDS, 0))
            self.assertTrue(0 < cpuid["min_ms"] <= cpuid["p99_ms"] <= cpuid["max_ms"], cpuid)
            io = row(answer, vcpu=vcpu, reason="io")
            self.assertEqual((io["count"], io["user_space"]), (ROUNDS + 2, ROUNDS + 2))
            self.assertLess(row(answer, vcpu=vcpu, reason="hlt")["total_ms"], 100)
        (vm,) = answer["vms"]
        self.assertEqual(vm["vcpus"], VCPUS)
        self.assertGreater(vm["halted_ms"], 190 * VCPUS)
        for part in "guest_ms", "kvm_ms", "vmm_ms":
            self.assertGreater(vm[part], 0, part)
        self.assertTrue(0 < vm["overhead_percent"] < 100)
        self.assertEqual(answer["tracing"]["lost"], 0)

    @needs_kvm
    def test_always_on_follows_the_module_and_bills_every_thread(self):
        daemon = self.daemon("--frequency", 11, config='[trace]\nalways = ["kvm"]')
        self.assertIn("waiting for", daemon.feature("trace_kvm")["reason"])
        run("umount", "/sys/kernel/tracing")
        self.addCleanup(run, "mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing")
        self.module("kvm_amd")
        self.module("vhost_net")
        wait_for(lambda: daemon.counter("trace.kvm.attached"), "the trace to follow the module")

        cgroup = Path("/sys/fs/cgroup/machine-qemu\\x2d7\\x2dweb.scope")
        cgroup.mkdir()
        self.addCleanup(cgroup.rmdir)
        vm = self.spawn("sh", "-c", f"echo $$ >'{cgroup}/cgroup.procs'; exec {TINY_VM} {ROUNDS} stay")
        vm.wait_for_log("ready")
        daemon.catch_up()
        vm.close()

        ports = daemon.json("kvm", "--since", "5m", "--by", "port", "--vm", "w*")
        self.assertEqual(row(ports, address="0x10", access="write")["count"], VCPUS * ROUNDS)
        self.assertEqual(row(ports, address="0x11", access="read")["count"], VCPUS)
        mmio = daemon.json("kvm", "--since", "5m", "--by", "mmio")
        self.assertEqual(row(mmio, address="0x8000", access="write")["count"], VCPUS)
        (summary,) = ports["vms"]
        self.assertEqual((summary["vm"], summary["pid"]), ("web", vm.pid))
        self.assertGreater(summary["vmm_ms"], 100)
        self.assertGreater(summary["vhost_ms"], 0)
        self.assertGreater(summary["halted_ms"], 150 * VCPUS)
        self.assertIn(f"kheat tree --pid {vm.pid}", daemon.kheat("kvm", "--since", "5m").stdout)

        run("rmmod", "kvm_amd")
        wait_for(lambda: run("rmmod", "kvm", status=None).returncode == 0, "kvm to be let go")
