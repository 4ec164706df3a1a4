#!/usr/bin/python3
"""Holds programs to the libraries, symbol versions and functions in allowed.toml.

  needs.py check FILE...    fails if one of these ELF files needs more
  needs.py depends          prints the libraries as a Debian Depends field
"""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ALLOWED: dict[str, Any] = tomllib.loads(Path(__file__).with_name("allowed.toml").read_text())


def read_elf(option: str, file: str) -> str:
    done = subprocess.run(["readelf", "--wide", option, file], env={**os.environ, "LC_ALL": "C"},
                          text=True, capture_output=True)
    if done.returncode != 0:
        sys.exit(f"error: cannot read what {file} needs\ncause: {done.stderr.strip()}")
    return done.stdout


def is_allowed(version: str, library: str) -> bool:
    def numbers(name: str) -> list[int]:
        return [int(part) for part in name.rpartition("_")[2].split(".")]

    # Some have no number, such as GLIBC_PRIVATE and GLIBC_ABI_DT_RELR.
    numbered = re.fullmatch(r"(\w+_)\d+(\.\d+)*", version)
    return numbered is not None and any(
        re.fullmatch(rf"{numbered[1]}[\d.]+", newest) and numbers(version) <= numbers(newest)
        for newest in ALLOWED[library].get("versions", []))


def versions_needed(file: str) -> Iterator[tuple[str, str]]:
    """Pairs of a library and a symbol version."""
    for block in read_elf("--version-info", file).split(" File: ")[1:]:
        library = block.split()[0]
        yield from ((library, version) for version in re.findall(r"Name: (\S+) +Flags", block))


def imports(file: str) -> Iterator[tuple[str, str]]:
    """Pairs of a symbol that the loader must find and its version, which may be empty."""
    yield from re.findall(r" GLOBAL +\w+ +(?:\[.*\] +)?UND ([^@\s]+)@?(\S*)", read_elf("--dyn-syms", file))


def excess(file: str) -> Iterator[str]:
    dynamic = read_elf("--dynamic", file)
    libraries = re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)
    symbols = list(imports(file))
    for folders in re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.+)\]", dynamic):
        yield f"looks for libraries in {folders}"
    unlisted = [library for library in libraries if library not in ALLOWED]
    for library in unlisted:
        yield f"needs {library}"
    for library, version in versions_needed(file):
        if library in ALLOWED and not is_allowed(version, library):
            users = ", ".join(name for name, its_version in symbols if its_version == version)
            yield f"needs {version} of {library}" + (f", for {users}" if users else "")
    # A symbol without a version does not say whose it is, and those of an unlisted library are many.
    if not unlisted:
        functions = {name for library in libraries for name in ALLOWED[library].get("functions", [])}
        yield from (f"needs {name}" for name, version in symbols if not version and name not in functions)


def main() -> None:
    match sys.argv[1:]:
        case ["depends"]:
            print(", ".join(dict.fromkeys(library["deb"] for library in ALLOWED.values())))
        case ["check", *files] if files:
            if causes := [f"cause: {Path(file).name} {each}" for file in files for each in excess(file)]:
                sys.exit("\n".join([
                    "error: a package of these programs would not run on every supported distribution", *causes,
                    "fix:   do without it, link it in cmake/portable/, or add it to packaging/allowed.toml if "
                    "they all have it"]))
        case _:
            sys.exit(__doc__)


main()
