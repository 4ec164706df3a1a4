"""CPUs that are offline at the start, or leave and return."""

import contextlib

from support import WORKLOADS, Machine, TestCase, offline_cpu, row, run, wait_for

MACHINE = Machine(cpus=4, max_cpus=8)


class Hotplug(TestCase):
    def assert_sampled(self, daemon, cpu):
        with contextlib.closing(self.workload("spin", cpu=cpu)) as spinner:
            wait_for(lambda: daemon.json("top", "--for", "1s", "--cpu", cpu, "--pid", spinner.pid)["rows"],
                     f"samples from CPU {cpu}", timeout=30)

    def test_sampling_follows_cpus_as_they_come_and_go(self):
        with offline_cpu(1):
            daemon = self.daemon()
            self.assert_sampled(daemon, 3)
            self.assertEqual(daemon.json("top", "--for", "1s")["cpus"], 3)
        self.assert_sampled(daemon, 1)

        with offline_cpu(1):
            wait_for(lambda: daemon.json("top", "--for", "1s")["cpus"] == 3, "CPU 1 to be missed")
        self.assert_sampled(daemon, 1)
        events = [each["kind"] for each in daemon.json("events", "--cpu", 1)["rows"]]
        self.assertEqual([kind for kind in events if kind.startswith("cpu_")],
                         ["cpu_online", "cpu_offline", "cpu_online"])

        # So brief that the list of online CPUs looks unchanged, yet the kernel drops the events.
        with offline_cpu(1):
            pass
        self.assert_sampled(daemon, 1)

        # The kernel announces a program only on the CPU that loads it.
        run("taskset", "-c", 1, WORKLOADS / "bpf_turns", 1, 0.5, "back")
        daemon.catch_up()
        self.assertGreater(row(daemon.json("modules"), "back_0", kind="bpf")["self"], 0)
        self.assertAccounted(daemon.json("top", "--since", "10m"))
