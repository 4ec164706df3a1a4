"""Which source file and module each function of a Debian kernel comes from, by its build's own records."""

import bisect
import os
import re
import subprocess
from pathlib import Path

from unpack.apt import private_apt
from unpack.cache import CACHE, cached, output_of


def _unpacked(package, fill):
    """A cache entry that `fill(root, entry)` makes from a package, whose own gigabytes are not kept."""
    def download(entry):
        root = entry.parent / "root"
        with private_apt("amd64") as apt:
            apt.unpack([package], root)
        fill(root, entry)

    return cached(CACHE / f"extract-{package}", download)


def list_units(vmlinux):
    """Lines of START END FILE for each range of code in the DWARF, by offsets from _stext."""
    (stext,) = re.findall(r"^(\w+) T _stext$", output_of("nm", "--extern-only", vmlinux), re.M)
    files = {}
    for unit in output_of("readelf", "--debug-dump=info", "--dwarf-depth=1", vmlinux).split("Compilation Unit @ offset ")[1:]:
        if name := re.search(r"DW_AT_name .* (\S+)$", unit, re.M):
            files[int(unit.partition(":")[0], 16)] = os.path.normpath(name[1])
    for unit in output_of("readelf", "--debug-dump=aranges", vmlinux).split("Offset into .debug_info:")[1:]:
        # Only assembly files have the folder of the build before their paths.
        file = re.sub(r"^/.*?/linux-[^/]*/", "", files[int(unit.split()[0], 16)])
        for address, size in re.findall(r"^ +(ffff\w{12}) (\w{16})$", unit, re.M):
            start = int(address, 16) - int(stext, 16)
            yield f"{start} {start + int(size, 16)} {file}\n"


class SourceFiles:
    """From the DWARF in the kernel's -dbg package."""

    def __init__(self, release):
        def fill(root, entry):
            (entry / "units").write_text("".join(list_units(root / f"usr/lib/debug/boot/vmlinux-{release}")))

        lines = (_unpacked(f"linux-image-{release}-dbg", fill) / "units").read_text().splitlines()
        self._units = sorted((int(start), int(end), file) for start, end, file in map(str.split, lines))

    def at(self, offset):
        """None for code that the linker made."""
        start, end, file = self._units[bisect.bisect(self._units, offset, key=lambda unit: unit[0]) - 1]
        return file if start <= offset < end else None


class Makefiles:
    """From the series' source package."""

    def __init__(self, series):
        def fill(root, entry):
            subprocess.run(["tar", "-xf", root / f"usr/src/linux-source-{series}.tar.xz", "-C", entry,
                            "--strip-components=1", "--wildcards", "*/Makefile"], check=True)

        self._tree = _unpacked(f"linux-source-{series}", fill)

    def modules_of(self, file):
        """The modules that a file can be linked into: those that list it, and the one of its own name."""
        path = Path(file).with_suffix("")
        modules = {path.name}
        for folder in path.parents:
            makefile = self._tree / folder / "Makefile"
            text = makefile.read_text().replace("\\\n", " ") if makefile.exists() else ""
            lists = re.findall(r"^\s*([\w-]+)-(?:y|objs|\$\(.*?\))\s*[:+]?=(.*)", text, re.M)
            for module, parts in lists:
                prefix = re.search(r"addprefix (\S+),", parts)
                objects = [(prefix[1] if prefix else "") + part for part in re.findall(r"([\w/.-]+)\.o\b", parts)]
                if module != "obj" and str(path.relative_to(folder)) in objects:
                    modules |= {module, *(outer for outer, its in lists if f"$({module}-y)" in its)}
        return {module.replace("-", "_") for module in modules}
