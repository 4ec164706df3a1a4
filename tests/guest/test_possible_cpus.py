"""A small machine whose hypervisor announces many CPUs that it does not have."""

import json
import re
from pathlib import Path

from support import Machine, TestCase, row, run

MACHINE = Machine(cpus=2, max_cpus=240)
MATRIX_ONLY = True
ARCHITECTURES = ["amd64"]
KERNELS = ["6.1"]  # Newer kernels ignore absent CPUs under an emulator, which they take for hardware.

MB = 1_000_000


def bytes_in_map(map_type, key_size, value_size, max_entries):
    """Linux 6.1 reports less than this: it leaves out rings, each CPU's copy and a hash's links."""
    if map_type == "ringbuf":
        return max_entries
    copies = MACHINE.max_cpus if "percpu" in map_type else 1
    if "hash" in map_type:
        return (max_entries + MACHINE.max_cpus) * (80 + key_size + value_size * copies)
    return max_entries * max(value_size, 8) * copies


def list_maps():
    """All the BPF maps in the guest, which has no others than kheatd's."""
    return json.loads(run("bpftool", "--json", "map").stdout)


def bytes_in_maps():
    return sum(bytes_in_map(each["type"], each["bytes_key"], each["bytes_value"], each["max_entries"])
               for each in list_maps())


def bytes_in_process(pid):
    """Its resident memory, with all of each perf ring, and without the maps that it has mapped."""
    mappings = re.findall(r"^\w+-\w+ (.*)\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+) kB",
                          Path(f"/proc/{pid}/smaps").read_text(), re.M)
    return 1024 * sum(int(size if "perf_event" in name else resident)
                      for name, size, resident in mappings if "bpf-map" not in name)


class ManyPossibleCpus(TestCase):
    def test_memory_follows_the_online_cpus_and_nothing_is_lost(self):
        self.assertEqual(Path("/sys/devices/system/cpu/possible").read_text(), "0-239\n")
        daemon = self.daemon()
        self.module("burn_a", cpu=1)
        self.spawn("sh", "-c", "while sleep 0.05; do :; done", cpu=0)
        top = daemon.json("top", "--for", "3s")
        self.assertAccounted(top)
        self.assertEqual(top["lost"], 0)
        self.assertGreater(row(daemon.json("modules"), "burn_a")["self"], 0)
        process, maps = bytes_in_process(daemon.pid), bytes_in_maps()
        print(f"kheatd: {process / MB:.1f} MB, its maps: {maps / MB:.1f} MB")
        self.assertLess(process + maps, 40 * MB)
        self.assertLess(maps, 5.5 * MB)

    def test_traces_have_the_tables_of_a_small_machine(self):
        daemon = self.daemon(config='[trace]\nalways = ["latency", "irq"]')
        self.spawn("sh", "-c", "while sleep 0.05; do :; done")
        for trace in ([], ["--irq"]):
            answer = daemon.json("latency", *trace, "--for", "2s")
            self.assertTrue(answer["rows"])
            self.assertEqual(answer["tracing"]["lost"], 0)
        process, maps = bytes_in_process(daemon.pid), bytes_in_maps()
        print(f"kheatd with both traces: {process / MB:.1f} MB, its maps: {maps / MB:.1f} MB")
        self.assertLess(maps, 28 * MB)
        self.assertEqual(sorted(each["bytes_value"] for each in list_maps() if each.get("name") == "parts"),
                         [128 << 10, 2 << 20])
