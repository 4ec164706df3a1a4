"""Thunks that the kernel allocates against indirect target selection, and gives no symbol."""

import re
from pathlib import Path

from support import TestCase, names

ARCHITECTURES = ["amd64"]
KERNELS = ["6.12"]

# A guest that its host holds up may switch to the fallback, whose samples have no registers.
CONFIG = '[sampling]\nfrequency = 199\ndisable = ["ring_fallback"]'


class ItsThunks(TestCase):
    def test_thunk_is_named_and_its_caller_pays(self):
        symbols = Path("/proc/kallsyms").read_text()

        def address_of(function):
            end = symbols.index(f" T {function}\n")
            return "0x" + symbols[end - 16:end]

        daemon = self.daemon(config=CONFIG, cpu=0)
        self.module("its_thunk", cpu=1, allocate=address_of("execmem_alloc"),
                    protect=address_of("set_memory_rox"), release=address_of("execmem_free"))
        modules = daemon.json("modules", "--for", "3s", "--comm", "its_thunk")
        stacks = daemon.stacks("--since", modules["from"], "--comm", "its_thunk")
        self.assertNotIn("[unknown]", names(modules), [each for each in stacks if "unknown" in str(each)])
        self.assertFillsKernelThreads(modules, "its_thunk")
        callers = {frames[-2] for frames, _ in stacks if frames[-1] == "__x86_indirect_its_thunk_[k]"}
        self.assertEqual([re.sub(r"_\[.*", "", caller) for caller in callers], ["its_thunk_thread"])
