"""How much sampled kernel time gets the right owner, by the DWARF of Debian's kernels.

The first run downloads about 2 GB. The reference takes each function's source file from the DWARF, and
each file's module from the kernel's Makefiles. It shares with kheat only what a subsystem is: the table
from files to subsystems, and the functions whose file does not matter.
"""

import shutil
import subprocess
import sys
from collections import Counter
from functools import cache

from support.figures import QUICK, figure
from support.paths import ROOT

sys.path.insert(0, str(ROOT / "tools"))

from kernel_sources import Makefiles, SourceFiles

PROGRAM = ROOT / "build/bench/kernel_owners"
SECONDS = 3 if QUICK else 10
OPEN = "-"


def ask(*arguments, input=None):
    return subprocess.run([PROGRAM, *arguments], input=input, text=True, stdout=subprocess.PIPE,
                          check=True).stdout.splitlines()


class Reference:
    def __init__(self, series, release, functions):
        sources, makefiles = SourceFiles(release), Makefiles(series)
        self._files = {offset: sources.at(offset) or "unknown" for offset in functions}
        lines = "".join(f"{self._files[offset]} {name}\n" for offset, (name, _) in functions.items())
        self.owners = dict(zip(functions, ask("sources", input=lines), strict=True))
        self._modules_of = cache(makefiles.modules_of)

    def is_in(self, builtin, offset):
        return builtin in self._modules_of(self._files[offset])

    def judge_function(self, offset, owner):
        subsystem, _, builtin = owner.partition(":")
        if subsystem == OPEN:
            return "open"
        return "right" if subsystem == self.owners[offset] and (not builtin or self.is_in(builtin, offset)) else "wrong"

    def judge_row(self, subsystem, builtin, frames):
        """None if a module or a BPF program rightly decides it, since the DWARF says nothing of those."""
        offsets = [int(frame.partition("/")[0]) if "/" in frame else None for frame in frames]
        owners = [frame if offset is None else self.owners[offset] for frame, offset in zip(frames, offsets)]
        deciding = next((i for i, owner in enumerate(owners) if owner != "shared"), None)
        truth = OPEN if deciding is None else owners[deciding]
        if builtin != OPEN and not any(self.is_in(builtin, offset) for offset in offsets if offset is not None):
            return "wrong"
        if subsystem == "other":
            return "other by both" if truth == OPEN else "open"
        if subsystem != truth:
            return "wrong"
        return None if offsets[deciding] is None else "right"


def percent(verdicts, verdict):
    return 100 * verdicts[verdict] / verdicts.total()


def measure(series):
    folder = ROOT / f"build/guest-out/owners-{series}"
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run([ROOT / "tests/guest/run", "-k", series, "-c",
                    f"{ROOT}/tests/bench/owners_loads.sh {folder} {SECONDS} && uname -r >{folder}/release"],
                   check=True, stdout=sys.stderr)
    release = (folder / "release").read_text().strip()
    functions = {int(offset): (name, owner)
                 for offset, name, owner in (line.split(maxsplit=2) for line in (folder / "functions").read_text().splitlines())}
    reference = Reference(series, release, functions)

    print(f"\nLinux {release}")
    samples = Counter()
    for recording in sorted(folder.glob("*.kheat")):
        verdicts = Counter()
        for count, subsystem, builtin, *frames in map(str.split, ask("rows", recording)):
            verdicts[reference.judge_row(subsystem, builtin, frames)] += int(count)
        del verdicts[None]
        figure(f"{recording.stem}: right, of {verdicts.total():,} samples", percent(verdicts, "right"), "%")
        samples += verdicts
    figure(f"all {samples.total():,} samples: right", percent(samples, "right"), "%", at_least=97)
    figure("  wrong", percent(samples, "wrong"), "%", at_most=0.1, digits=3)
    for verdict in ("open", "other by both"):
        figure(f"  {verdict}", percent(samples, verdict), "%")

    verdicts = Counter(reference.judge_function(offset, owner) for offset, (_, owner) in functions.items())
    for verdict in ("right", "wrong", "open"):
        figure(f"all {len(functions):,} functions: {verdict}", percent(verdicts, verdict), "%")
    builtins = [reference.is_in(owner.partition(":")[2], offset) for offset, (_, owner) in functions.items() if ":" in owner]
    figure(f"of {len(builtins):,} given to built-ins: not in that one", builtins.count(False), "functions", at_most=0, digits=0)


for each in sys.argv[1:] or ("6.1", "6.12"):
    measure(each)
