"""A perf with `lock contention -b`. Debian's and conda-forge's are built without BPF programs."""

import os
import re
import shutil
from pathlib import Path

from support import ARCH
from unpack.apt import private_apt
from unpack.cache import CACHE, cached, output_of

SOURCE = "linux-source-6.12"
LEFT_OUT = ["LIBPYTHON", "LIBPERL", "SLANG", "JEVENTS", "JVMTI", "LIBLLVM", "CAPSTONE", "SHELLCHECK", "LIBUNWIND",
            "AUXTRACE", "DEMANGLE", "DWARF"]


def built_perf():
    def fill(folder: Path) -> None:
        scratch = folder.parent / "source"
        with private_apt(ARCH) as apt:
            apt.unpack([SOURCE], scratch)
        output_of("tar", "-xf", scratch / f"usr/src/{SOURCE}.tar.xz", "-C", scratch, f"--exclude={SOURCE}/drivers")
        tools = scratch / SOURCE / "tools/perf"
        # This variable only serves to name rq_lock, and without CONFIG_KALLSYMS_ALL it keeps the program from loading.
        program = tools / "util/bpf_skel/lock_contention.bpf.c"
        program.write_text(re.sub(r"extern struct rq runqueues.*|bpf_per_cpu_ptr\(&runqueues, \w+\)",
                                  lambda found: "" if found[0].startswith("extern") else "0", program.read_text()))
        output_of("make", "-s", f"-j{os.cpu_count()}", "-C", tools, "BUILD_BPF_SKEL=1", "WERROR=0", "DEBUG=1",
                  *(f"NO_{part}=1" for part in LEFT_OUT), "perf")
        shutil.copy(tools / "perf", folder)

    return cached(CACHE / f"perf-{SOURCE}", fill) / "perf"
