"""Whole-system recordings of real modules, read on the same boot and on another with other modules.

A guest test has one boot, so these start the guests themselves. The guests convert the files, and
what they made stays in build/guest-out/.
"""

import json
import re
import shutil

from support import GUEST_OUT, ROOT, TestCase, folded_stacks, kheat, misnamed, row, run
from support.perf_data import bounds_of

OUT = GUEST_OUT / "perf-boots"
# Looking through the kernel's modules would take perf a minute.
SETUP = f"""set -e; export HOME={OUT}; cd {OUT}
unprivileged="setpriv --bounding-set=-syslog,-sys_admin,-perfmon"
without_files() {{ unshare --mount sh -c 'mount -t tmpfs none /usr/lib/modules && exec "$@"' - "$@"; }}
record() {{ without_files perf record -q -a -e cpu-clock -F 99 -g --no-bpf-event "$@"; }}
convert() {{ name=$1; file=$2; shift 2; "$@" kheat record --file $file -o $name.kheat; }}
"""
FIRST_BOOT = """
modprobe brd rd_size=65536
insmod /modules/burn_a.ko cpu=1
grep -w _text /proc/kallsyms >first.text
record --buildid-all -o burn.data -- sleep 2
record -o usual.data -- sleep 2
record -z -o packed.data -- sleep 2
convert same_boot burn.data
convert packed packed.data
convert usual_as_user usual.data $unprivileged env KHEAT_DEBUG_PATH=/modules
record -o swap.data -- sh -c 'sleep 1; rmmod burn_a; insmod /modules/burn_b.ko cpu=1; sleep 1'
convert swapped swap.data
convert reused burn.data
convert packed_reused packed.data
rmmod burn_b
record --buildid-all -F 999 -o brd.data -- sh -c 'dd if=/dev/zero of=/dev/ram0 bs=4k count=4000 oflag=direct' 2>/dev/null
convert by_file brd.data $unprivileged
convert by_list brd.data without_files
without_files perf record -q -e cpu-clock -F 199 -g -o bpf.data -- bpf_turns 4 0.4 >/dev/null
convert bpf bpf.data
"""
OTHER_BOOT = """
insmod /modules/burn_b.ko cpu=1; insmod /modules/timer_burn.ko
grep -w _text /proc/kallsyms >other.text
convert other_boot burn.data
convert other_boot_packed packed.data
convert other_boot_with_file burn.data env KHEAT_DEBUG_PATH=/modules
convert other_boot_as_user burn.data $unprivileged
rmmod timer_burn burn_b; insmod /modules/burn_a.ko cpu=1
convert other_boot_loaded burn.data
"""


class Boots:
    @classmethod
    def setUpClass(cls):
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir(parents=True)
        # A machine of another kind does not resume from the same saved boot.
        for script, machine in (FIRST_BOOT, []), (OTHER_BOOT, ["--cpus", "2", "--max-cpus", "4"]):
            run(ROOT / "tests/guest/run", "-k", cls.kernel, *machine,
                "-c", SETUP + script, timeout=1200)

    def top(self, name):
        return json.loads(kheat("top", "--file", OUT / f"{name}.kheat", "--limit", "0", "--json").stdout)

    def stacks(self, name):
        return folded_stacks(kheat("export", "--format", "folded", "--file", OUT / f"{name}.kheat").stdout)

    def assertBurnerIs(self, name, pattern):
        """What burn_a's thread ran, and that no module has a sample that was not loaded."""
        leaves = [(stack[-1], samples) for stack, samples in self.stacks(name) if stack[0].startswith("burn_a")]
        self.assertShare(sum(samples for leaf, samples in leaves if re.match(pattern, leaf)),
                         sum(samples for _, samples in leaves), at_least=0.5)
        self.assertEqual({each["module"] for each in self.top(name)["rows"]} & {"burn_b", "timer_burn"}, set())

    def core_counts(self, name):
        return {each["name"]: (each["self"], each["total"]) for each in self.top(name)["rows"]
                if each["module"] == "vmlinux"}

    def test_on_the_same_boot_the_loaded_module_has_its_names(self):
        for name in "same_boot", "packed", "usual_as_user":
            self.assertBurnerIs(name, "burn_a_spin")
            self.assertFalse(self.top(name)["scoped"])

    def test_a_module_that_has_taken_its_addresses_since_gets_no_sample(self):
        for name, bound in ("reused", "perf_module_symbols"), ("packed_reused", "perf_module_id_absent"):
            self.assertBurnerIs(name, r"burn_a\+0x")
            self.assertIn(bound, bounds_of(self.top(name)))

    def test_modules_that_swap_during_the_recording_are_not_mixed_up(self):
        stacks = self.stacks("swapped")
        # From 6.4, perf is not told the name of a new kernel thread.
        later = [";".join(stack) for stack, _ in stacks if re.match(r"burn_b|\[new kernel thread\]", stack[0])]
        self.assertTrue(any("[unknown]" in stack for stack in later), later)
        self.assertEqual([stack for stack in later if "burn_a" in stack], [])
        self.assertTrue(any(stack[-1].startswith("burn_a+0x") for stack, _ in stacks))
        self.assertTrue(bounds_of(self.top("swapped")).keys() & {"perf_modules_changed", "perf_unlisted_code"})

    def test_bpf_programs_that_share_an_address_keep_their_own_samples(self):
        self.assertEqual(misnamed(self.stacks("bpf"), r"turn_\d"), [])
        self.assertEqual({each["module"] for each in self.top("bpf")["rows"] if each["kind"] == "bpf"},
                         {f"turn_{number}" for number in range(4)})

    def test_a_modules_file_and_the_kernels_list_give_the_same_names(self):
        by_file, by_list = ({each["name"]: each["total"] for each in self.top(name)["rows"] if each["module"] == "brd"}
                            for name in ("by_file", "by_list"))
        self.assertIn("brd_submit_bio", by_file)
        self.assertEqual(by_file, by_list)

    def test_on_another_boot_the_core_has_the_same_names_and_the_module_offsets(self):
        self.assertNotEqual((OUT / "first.text").read_text(), (OUT / "other.text").read_text())
        for name in "other_boot", "other_boot_as_user":
            self.assertBurnerIs(name, r"burn_a\+0x")
            self.assertEqual(self.core_counts(name), self.core_counts("same_boot"))
            self.assertGreater(row(self.top(name), "kthread")["total"], 0)
            self.assertIn("perf_module_symbols", bounds_of(self.top(name)))

    def test_on_another_boot_the_modules_build_names_it(self):
        for name in "other_boot_with_file", "other_boot_loaded":
            self.assertBurnerIs(name, "burn_a_spin")

    def test_on_another_boot_a_file_without_build_ids_has_no_kernel_names(self):
        self.assertBurnerIs("other_boot_packed", r"burn_a\+0x")
        self.assertTrue(all(name.startswith("vmlinux+0x") for name in self.core_counts("other_boot_packed")))
        self.assertIn("perf_kernel_symbols", bounds_of(self.top("other_boot_packed")))


class Linux61(Boots, TestCase):
    kernel = "6.1"


class Linux612(Boots, TestCase):
    """From 6.4, a module's text and data are apart."""

    kernel = "6.12"
