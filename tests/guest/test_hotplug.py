"""CPUs that are offline at the start, or leave and return."""

import contextlib

from support import WORKLOADS, Machine, TestCase, offline_cpu, row, run, wait_for

MACHINE = Machine(cpus=4, max_cpus=8)
MATRIX_ONLY = True


class Hotplug(TestCase):
    def assert_sampled(self, daemon, cpu):
        with contextlib.closing(self.workload("spin", cpu=cpu)) as spinner:
            wait_for(lambda: daemon.json("top", "--for", "1s", "--cpu", cpu, "--pid", spinner.pid)["rows"],
                     f"samples from CPU {cpu}")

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

    def test_cpus_that_come_after_the_start_get_tables(self):
        with offline_cpu(1), offline_cpu(2), offline_cpu(3):
            daemon = self.daemon(config='[trace]\nalways = ["latency", "irq"]')
            daemon.catch_up()
            at_start = daemon.counter("sampler.map_bytes")
        for cpu in (1, 2, 3):
            with contextlib.closing(self.workload("spin", cpu=cpu)) as spinner:
                def has_whole_stack():
                    stacks = daemon.stacks("--for", "1s", "--cpu", cpu, "--pid", spinner.pid)
                    return any(frames[1] == "_start" and frames[-1] == "spin_leaf" for frames, _ in stacks)

                wait_for(has_whole_stack, f"a whole user stack from CPU {cpu}")
        self.assertGreater(daemon.counter("sampler.map_bytes"), at_start)

        self.spawn("sh", "-c", "while sleep 0.05; do :; done", cpu=3)
        for trace in ([], ["--irq"]):
            def is_traced():
                answer = daemon.json("latency", *trace, "--for", "1s", "--cpu", 3)
                return answer["rows"] and answer["tracing"]["lost"] == 0

            wait_for(is_traced, f"latency {trace} on CPU 3")
