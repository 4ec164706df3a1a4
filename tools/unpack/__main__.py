"""Prints the folder of a root, which is made on first use, or runs a command in it.

  python3 -m unpack arm64                                  the sysroot for a cross build
  python3 -m unpack trixie --with g++ --with cmake         a clean, installed Debian; needs root
  python3 -m unpack sid --with cmake --write build -- cmake -B build

A command sees the current folder, read-only. What it changes outside --write is dropped.
"""

import argparse
import os
import sys
from pathlib import Path

from .cache import SetupError
from .installed import command_in, installed_root
from .roots import sysroot


def main() -> None:
    parser = argparse.ArgumentParser(prog="unpack", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", metavar="ARCHITECTURE|SUITE")
    parser.add_argument("--with", dest="packages", action="append", default=[], metavar="PACKAGE")
    parser.add_argument("--write", type=Path, action="append", default=[], metavar="FOLDER")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, command = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1:]
    if arguments.name in ("amd64", "arm64"):
        if command or arguments.packages:
            parser.error("a sysroot takes neither a command nor packages: name a suite, such as trixie")
        print(sysroot(arguments.name))
        return
    root = installed_root(arguments.name, arguments.packages)
    if not command:
        print(root)
        return
    for folder in arguments.write:
        folder.mkdir(parents=True, exist_ok=True)
    words = command_in(root, command, readable=[Path.cwd()], folder=Path.cwd(),
                       writable=[folder.resolve() for folder in arguments.write])
    os.execvp(words[0], words)


try:
    main()
except SetupError as error:
    sys.exit(f"error: {error}")
