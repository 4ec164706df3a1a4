"""Callers that a frame-pointer unwinder skips.

Every arm64 kernel unwinds so. For x86-64, give `-k 6.12-fp`.
"""

from pathlib import Path

from support import Daemon, TestCase, row

# A guest that its host holds up may switch to the fallback, whose samples have no registers.
CONFIG = '[sampling]\nfrequency = 199\ndisable = ["ring_fallback"]'


def unwinds_by_frame_pointer():
    return b" unwind_module_init\n" not in Path("/proc/kallsyms").read_bytes()  # Only ORC has it.


class HiddenCallers(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon(config=CONFIG, cpu=0))

    def test_module_whose_callback_only_calls_memcpy_is_charged(self):
        self.module("thin_copy", cpu=1)
        modules = self.kheatd.json("modules", "--for", "3s", "--cpu", 1)
        stacks = self.kheatd.stacks("--since", modules["from"], "--until", modules["to"], "--cpu", 1)
        copying = [(frames, count) for frames, count in stacks if "memcpy" in frames[-1]]
        from_module = sum(count for frames, count in copying if frames[-2].startswith("thin_copy_tick"))
        all_copying = sum(count for _, count in copying)
        print(f"{from_module} of {all_copying} samples in memcpy have the module as their caller")
        self.assertGreater(all_copying, 30)
        self.assertShare(from_module, all_copying, at_least=0.97)
        self.assertShare(row(modules, "thin_copy")["charged"], modules["kernel"], at_least=0.7)

    def test_function_with_a_frame_gets_no_second_caller(self):
        self.module("via_core", cpu=1)
        stacks = self.kheatd.stacks("--for", "2s", "--cpu", 1, "--module", "via_core")
        for frames, _ in stacks:
            self.assertEqual(len(frames), len(set(frames)), frames)
        self.assertTrue(any("via_core_checksum" in ";".join(frames) for frames, _ in stacks))

    def test_status_says_how_many_callers_were_restored(self):
        self.module("thin_copy", cpu=1)
        self.kheatd.catch_up()
        counters = self.kheatd.json("status")["counters"]
        self.assertEqual("kernel_stacks.by_frame_pointer" in counters, unwinds_by_frame_pointer())
        if "kernel_stacks.by_frame_pointer" in counters:
            self.assertGreater(counters["kernel_stacks.callers_restored"], 0)
            self.assertIn("frame pointer", self.kheatd.feature("kernel_callers")["reason"])
