"""clang-tidy, on each C++ target as one translation unit and on each C file alone.

Most of clang-tidy's time goes on parsing the libraries' headers, and this does so once a target.
"""

import collections
import json
import platform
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

# What arch/ folders and the kernel call this machine's architecture.
HOST = {"x86_64": "x86", "aarch64": "arm64"}[platform.machine()]

JNI_FLAGS = [f"-isystem{header.parent}" for header in Path("/usr/lib/jvm/default-java/include").rglob("jni*.h")]

# For what tests compile as they run, of which the build knows nothing.
PLAIN_FLAGS = {".c": ["-D_GNU_SOURCE", *JNI_FLAGS], ".cpp": ["-std=c++20"]}


def tidy_checks(build: Path, sources: list[Path]) -> list[Check]:
    """Checks what arm64 compiles differently once more, with the cross build in BUILD/arm64."""
    native = [source for source in sources if _architecture_of(source) in (None, HOST)]
    if HOST == "arm64":
        return _checks(build, native, HOST)
    different = [source for source in sources if _differs_on_arm64(source)]
    return _checks(build, native, HOST) + _checks(build / "arm64", different, "arm64")


def _architecture_of(source: Path) -> str | None:
    folder = re.search(r"(?:^|/)arch/(\w+)/", str(source.relative_to(ROOT)))
    return folder[1] if folder else None


def _differs_on_arm64(source: Path) -> bool:
    if architecture := _architecture_of(source):
        return architecture == "arm64"
    return source.is_relative_to(ROOT / "bpf") or "__aarch64__" in source.read_text()


def _checks(build: Path, sources: list[Path], architecture: str) -> list[Check]:
    if not sources:
        return []
    # A BPF program's own -target comes later, and wins.
    cross = [] if architecture == HOST else ["--target=aarch64-linux-gnu"]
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
            checks.append(_tidy(f"{source.relative_to(ROOT)}, {architecture}", source, cross + flags))
    # The largest first, so that none is left to run alone at the end.
    units = []
    for target, members in sorted(targets.items(), key=lambda item: -len(item[1])):
        unit = build / f"{target}.cpp"
        unit.write_text("".join(f'#include "{member}"\n' for member in members))
        flags = max((commands[member][1] for member in members), key=len)
        units.append(_tidy(f"{target}, {architecture}", unit, cross + flags))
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
             "-Wno-address-of-packed-member", f"-I{MODULES}",
             "-include", "linux/kconfig.h", "-include", "linux/compiler_types.h"]
    for tree in sorted(cache.glob("usr/src/linux-headers-*")):
        for base in (f"arch/{HOST}/include", "include"):
            for folder in ("", "generated", "uapi", "generated/uapi"):
                flags += ["-isystem", str(tree / base / folder)]
    return flags
