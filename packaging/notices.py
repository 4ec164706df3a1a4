#!/usr/bin/python3
"""notices.py ROOT FOLDER MAP...: writes the notices of the bundled libraries to FOLDER.

ROOT has the Debian packages that the programs were built with. Fails if one of the linker's maps
shows code from an archive that is not known here.
"""

import fnmatch
import gzip
import re
import sys
from pathlib import Path

# Each library's Debian package, and patterns for the members of archives that may be linked.
BUNDLED: dict[str, tuple[str, list[str]]] = {
    "boost": ("libboost1.81-dev", ["libboost_url.a(*)"]),
    "capstone": ("libcapstone-dev", []),
    "cli11": ("libcli11-dev", []),
    "fmt": ("libfmt-dev", []),
    "libbpf": ("libbpf-dev", ["libbpf.a(*)"]),
    # Only these two have the exception that lets any program link them.
    "libiberty": ("libiberty-dev", ["libiberty.a(cp-demangle.o)", "libiberty.a(rust-demangle.o)"]),
    "ncurses": ("libncurses-dev", ["libncursesw.a(*)", "libtinfo.a(*)"]),
    "nlohmann-json": ("nlohmann-json3-dev", []),
    "protobuf": ("libprotobuf-dev", ["libprotobuf.a(*)"]),
    "spdlog": ("libspdlog-dev", []),
    "tomlplusplus": ("libtomlplusplus-dev", []),
}

# kheat's own, and what the compiler adds to every program under terms that ask for no notice.
WITHOUT_NOTICE = ["libkheat_*.a(*)", "libportable_*.a(*)", "libgcc.a(*)", "libc_nonshared.a(*)"]

# Boost's notice lists every file, in 2 MB.
LONGEST_PLAIN = 100_000


def refuse_unknown_code(maps: list[Path]) -> None:
    known = WITHOUT_NOTICE + [pattern for _, patterns in BUNDLED.values() for pattern in patterns]
    for file in maps:
        members = set(re.findall(r"^(?:\S.*/)?([^/\s]+\.a\([^)]+\))", file.read_text(), re.MULTILINE))
        if unknown := [each for each in sorted(members) if not any(fnmatch.fnmatch(each, ok) for ok in known)]:
            sys.exit(f"error: cannot package {file.stem}\n"
                     f"cause: it links {', '.join(unknown)}, whose terms the package does not carry\n"
                     "fix:   if they allow it, add the library to packaging/notices.py and packaging/copyright")


def read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        sys.exit(f"error: cannot copy the notice {file}\ncause: {error.strerror}\n"
                 "fix:   install its package again, with dpkg set to keep copyright files")


def write_notices(root: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    for name, (package, _) in BUNDLED.items():
        notice = read(root / "usr/share/doc" / package / "copyright")
        if len(notice) > LONGEST_PLAIN:
            (folder / f"{name}.txt.gz").write_bytes(gzip.compress(notice, mtime=0))
        else:
            (folder / f"{name}.txt").write_bytes(notice)
        # Debian's notices refer to these texts, which other distributions lack.
        for licence in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.decode()):
            (folder / licence).write_bytes(read(Path("/usr/share/common-licenses", licence)))
    # libiberty's notice names the first of these without referring to its text.
    for licence in ("LGPL-2", "GPL-2"):
        (folder / licence).write_bytes(read(Path("/usr/share/common-licenses", licence)))


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    root, folder, *maps = map(Path, sys.argv[1:])
    refuse_unknown_code(maps)
    write_notices(root, folder)


main()
