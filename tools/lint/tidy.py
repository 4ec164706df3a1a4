"""clang-tidy, on each C++ target as one translation unit and on each C file alone.

Most of clang-tidy's time goes on parsing the libraries' headers, and this does so once a target.
"""

import collections
import json
import re
import shlex
import shutil
from pathlib import Path

from .check import ROOT, Check, output_of

# Earlier versions run every check over the libraries' headers too, which takes several times longer.
TIDY = shutil.which("clang-tidy-22") or "clang-tidy"

# These come from inside libstdc++ 12's stable_sort and libbpf's BPF_CORE_READ.
LIBRARY_WARNINGS_OFF = ["-Wno-deprecated-declarations", "-Wno-default-const-init-var-unsafe"]

MODULES = ROOT / "tests/guest/modules"

# For what tests compile as they run, of which the build knows nothing.
PLAIN_FLAGS = {".c": ["-D_GNU_SOURCE"], ".cpp": ["-std=c++20"]}


def tidy_checks(build: Path, sources: list[Path]) -> list[Check]:
    if not sources:
        return []
    _generate_headers(build)
    commands = _compile_commands(build)
    module_flags = _module_flags() if any(each.parent == MODULES for each in sources) else []
    targets = collections.defaultdict(list)
    checks = []
    for source in sources:
        target, flags = commands.get(source, ("", PLAIN_FLAGS[source.suffix]))
        if source.parent == MODULES:
            flags = module_flags
        if target and source.suffix == ".cpp":
            targets[target].append(source)
        else:
            checks.append(_tidy(str(source.relative_to(ROOT)), source, flags))
    # The largest first, so that none is left to run alone at the end.
    units = []
    for target, members in sorted(targets.items(), key=lambda item: -len(item[1])):
        unit = build / f"{target}.cpp"
        unit.write_text("".join(f'#include "{member}"\n' for member in members))
        flags = max((commands[member][1] for member in members), key=len)
        units.append(_tidy(target, unit, flags))
    return units + checks


def _tidy(title: str, source: Path, flags: list[str]) -> Check:
    ours = "|".join(f"{folder.name}/" for folder in ROOT.iterdir() if folder.name != "build")
    return Check(f"clang-tidy {title}", [
        TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy",
        f"--header-filter=^{re.escape(str(ROOT))}/({ours})", str(source), "--",
        *flags, *LIBRARY_WARNINGS_OFF, "-Wno-unknown-warning-option"])


def _generate_headers(build: Path) -> None:
    outputs = output_of("ninja", "-C", build, "-t", "targets", "all")
    output_of("ninja", "-C", build, *re.findall(r"^(.+\.(?:h|inc)): CUSTOM_COMMAND$", outputs, re.M))


def _compile_commands(build: Path) -> dict[Path, tuple[str, list[str]]]:
    """Each source's target and flags. Unlike CMake's list, Ninja's has the BPF programs too."""
    commands = {}
    for entry in json.loads(output_of("ninja", "-C", build, "-t", "compdb")):
        for step in entry["command"].split(" && "):
            if " -c " in step and entry["file"] in step:
                target = re.search(r"CMakeFiles/(\w+)\.dir/", entry["output"])
                commands[Path(entry["file"])] = (target[1] if target else "", _flags(step))
    return commands


def _flags(command: str) -> list[str]:
    flags = []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-c", "-o", "-MF", "-MT"):
            next(words)
        elif word != "-MD":
            flags.append(word)
    return flags


def _module_flags() -> list[str]:
    """What kbuild passes, as far as parsing needs it."""
    cache = Path(output_of(ROOT / "tests/guest/run", "--prepare", "--kernel", "6.1").strip())
    flags = ["-nostdinc", "-std=gnu11", "-O2", "-D__KERNEL__", "-DMODULE", "-DCC_USING_FENTRY",
             '-DKBUILD_MODNAME="module"', "-Wno-gnu", "-Wno-unknown-attributes",
             "-Wno-address-of-packed-member",
             "-include", "linux/kconfig.h", "-include", "linux/compiler_types.h"]
    for tree in sorted(cache.glob("usr/src/linux-headers-*")):
        for base in ("arch/x86/include", "include"):
            for folder in ("", "generated", "uapi", "generated/uapi"):
                flags += ["-isystem", str(tree / base / folder)]
    return flags
