"""python3 -m lint BUILD [PATH...]: checks the files that git knows or would add, below the paths.

BUILD is a Ninja build folder, configured without unity builds. On x86-64, BUILD/arm64 is another,
for a cross build.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .check import ROOT, Check, output_of
from .tidy import tidy_checks

INTERPRETERS = {b"python": ".py", b"sh": ".sh"}


def files_below(paths: list[Path]) -> list[Path]:
    listing = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard",
                        "--", *paths)
    return [ROOT / name for name in sorted(listing.split("\0")) if (ROOT / name).is_file()]


def language(file: Path) -> str:
    """The suffix that the file has, or that its #! line stands for."""
    with file.open("rb") as content:
        first_line = content.readline(100)
    if first_line.startswith(b"#!"):
        for interpreter, suffix in INTERPRETERS.items():
            if interpreter in first_line:
                return suffix
    return file.suffix


def quick_checks(build: Path, files: list[Path]) -> list[Check]:
    product = [file for file in files if not file.is_relative_to(ROOT / "tests")]
    tools = [
        (["clang-format", "--dry-run", "--Werror"], files, (".c", ".cpp", ".h", ".proto")),
        (["shellcheck", "--external-sources"], files, (".sh",)),
        (["pyflakes3"], files, (".py",)),
        (["mypy", "--strict", "--scripts-are-modules", f"--cache-dir={build}/mypy"],
         product, (".py",)),
        (["tsc", "--allowJs", "--checkJs", "--noEmit", "--strict", "--target", "es2020",
          "--lib", "es2020,dom,dom.iterable", "--typeRoots", str(build / "no-types")],
         product, (".js",)),
    ]
    checks = []
    for command, candidates, languages in tools:
        if chosen := [str(file) for file in candidates if language(file) in languages]:
            checks.append(Check(command[0], command + chosen))
    if code := [str(file.relative_to(ROOT)) for file in product if file.suffix in (".c", ".cpp", ".h")]:
        checks.append(Check("layers", [sys.executable, "-m", "lint.layers", f"{build}/layers.txt", *code]))
    return checks


def main() -> int:
    build, *paths = (Path(argument).resolve() for argument in sys.argv[1:])
    for path in paths:
        if not path.exists():
            raise SystemExit(f"error: {path} does not exist")
    files = files_below(paths)
    sources = [file for file in files if file.suffix in (".c", ".cpp")]
    for manifest in [build / "build.ninja", *build.glob("arm64/build.ninja")]:
        output_of("ninja", "-C", manifest.parent, manifest.name)
    checks = quick_checks(build, files) + tidy_checks(build, sources)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(Check.run, checks))
    print(f"{passed} passed, {len(checks) - passed} failed")
    return 0 if passed == len(checks) else 1


sys.exit(main())
