"""What binutils make of a function, to check `kheat annotate` against."""

import re

from .paths import ARCH
from .process import run

# Capstone's spellings of two arm64 conditions, and objdump's.
SPELLINGS = {"b.hs": "b.cs", "b.lo": "b.cc"}


def objdump(path, function):
    """The function's instructions, by offset from its start. Those of x86 are in Intel syntax."""
    syntax = ["-Mintel"] if ARCH == "amd64" else []
    # Asked for by name, objdump starts at the padding before a section's first function.
    symbols = run("objdump", "--syms", "--dynamic-syms", path, status=None).stdout
    start, section, size = re.findall(rf"^(\w+) .*F (\S+)\s+(\w+).* {function}$", symbols, re.MULTILINE)[0]
    text = run("objdump", "--disassemble", f"--section={section}", f"--start-address=0x{start}",
               f"--stop-address={int(start, 16) + int(size, 16)}", "--no-show-raw-insn", *syntax, path).stdout
    found = [(int(address, 16), instruction)
             for address, instruction in re.findall(r"^ *([0-9a-f]+):\t(.*)$", text, re.MULTILINE)]
    return {address - found[0][0]: instruction for address, instruction in found}


def instructions(annotation):
    """The same, from a JSON answer."""
    return {each["offset"]: each["instruction"] for each in annotation["rows"]}


def mnemonics(listing):
    """Each instruction's first word. The spellings of padding count as one."""
    words = {offset: "nop" if re.search(r"nop|xchg +ax,ax", text) else text.split()[0]
             for offset, text in listing.items()}
    return {offset: SPELLINGS.get(word, word) for offset, word in words.items()}


def hottest(rows):
    return max(rows, key=lambda each: each["samples"])
