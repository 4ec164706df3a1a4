"""What only some hosts do: run guests, skip a tracepoint's program, or lack cgroup v2."""

from support import WORKLOADS, TestCase, names, row, run

ARCHITECTURES = ["amd64"]

ONLY_CGROUP_V1 = """
umount /sys/fs/cgroup && mount -t tmpfs cgroups /sys/fs/cgroup && mkdir /sys/fs/cgroup/systemd &&
mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd && exec "$@"
"""


class UnusualHosts(TestCase):
    def test_host_code_in_a_vcpus_thread_is_not_the_guests(self):
        daemon = self.daemon(cpu=0)
        self.module("world_switch", cpu=1)
        top = daemon.json("top", "--for", "1s", "--comm", "world_switch")
        self.assertNotIn("[guest]", names(top))
        self.assertShare(row(top, "world_switch_thread")["self"], top["matched"], at_least=0.8)

    def test_sample_that_ends_a_guests_run_is_the_guests(self):
        self.module("kvm_amd")
        daemon = self.daemon(cpu=0)
        self.spawn(WORKLOADS / "tiny_vm", 10**8, cpu=1)
        top = daemon.json("top", "--for", "3s", "--cpu", 1, "--limit", 1000)
        self.assertGreater(row(top, "[guest]")["self"], 0)
        contexts = daemon.json("top", "--by", "context", "--since", top["from"], "--until", top["to"], "--cpu", 1)
        self.assertEqual(row(contexts, "guest")["self"], row(top, "[guest]")["self"])

    def test_module_is_named_though_the_kernel_skipped_the_report_of_its_load(self):
        daemon = self.daemon(cpu=0)
        run("mount", "-t", "bpf", "bpf", self.tmp)
        self.addCleanup(run, "umount", self.tmp)
        run("bpftool", "prog", "pin", "name", "kheat_mod_load", self.tmp / "load")
        with self.module("hold_program", pinned=self.tmp / "load"):
            self.module("burn_a", cpu=1)
        daemon.catch_up()
        modules = daemon.json("modules", "--for", "1s", "--cpu", 1)
        self.assertEqual(daemon.counter("kernel_symbols.module_events_lost"), 1)
        self.assertShare(row(modules, "burn_a")["charged"], modules["kernel"], at_least=0.8)

    def test_cgroup_v1_is_reported_and_cannot_be_filtered_by(self):
        daemon = self.daemon(prefix=["unshare", "--mount", "sh", "-c", ONLY_CGROUP_V1, "sh"])
        daemon.catch_up()
        self.assertFalse(daemon.feature("cgroups")["on"])
        self.assertIn("only cgroup v1", daemon.kheat("status").stdout)
        refusal = daemon.kheat("top", "--cgroup", "cron", status=2).stderr
        self.assertIn("only cgroup v1", refusal)
        self.assertIn("systemd.unified_cgroup_hierarchy=1", refusal)
