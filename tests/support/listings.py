"""What binutils make of a function, to check `kheat annotate` against."""

import re

from .process import run


def objdump(path, function):
    """The function's instructions in Intel syntax, by offset from its start."""
    text = run("objdump", f"--disassemble={function}", "--no-show-raw-insn", "-Mintel", path).stdout
    found = [(int(address, 16), instruction)
             for address, instruction in re.findall(r"^ *([0-9a-f]+):\t(.*)$", text, re.MULTILINE)]
    return {address - found[0][0]: instruction for address, instruction in found}


def instructions(annotation):
    """The same, from a JSON answer."""
    return {each["offset"]: each["instruction"] for each in annotation["rows"]}


def mnemonics(listing):
    """Each instruction's first word. The spellings of padding count as one."""
    return {offset: "nop" if re.search(r"nop|xchg +ax,ax", text) else text.split()[0]
            for offset, text in listing.items()}


def hottest(rows):
    return max(rows, key=lambda each: each["samples"])
