#!/usr/bin/python3
"""Tests kheat on each platform, and prints a table of them all.

  ./dev test matrix              every platform, which takes hours; a failure stops none of the others
  ./dev test matrix 5.10 rpm     only these
  ./dev test matrix --failed     those that failed, or have not run
  ./dev test matrix --table      none

The table has each platform's last result, and the commit that it was for. Results and logs are
kept in build/matrix/.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

from platforms import PLATFORMS

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "build/matrix"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev test matrix", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("names", nargs="*", default=[], metavar="PLATFORM", help=", ".join(PLATFORMS))
    choice.add_argument("--failed", action="store_true")
    choice.add_argument("--table", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in PLATFORMS:
            parser.error(f"there is no platform '{name}'\nfix:   give some of {', '.join(PLATFORMS)}")
    return arguments


def commit():
    described = subprocess.run(["git", "describe", "--always", "--dirty=+"], cwd=ROOT, text=True,
                               capture_output=True)
    return described.stdout.strip()


def run_suite(arguments, log):
    """Whether `./dev test` passed with these arguments. Its output goes to the terminal and the log."""
    with subprocess.Popen([ROOT / "dev", "test", *arguments.split()], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as suite:
        for line in suite.stdout:
            for output in log, sys.stdout.buffer:
                output.write(line)
                output.flush()
    return suite.returncode == 0


def run_platform(name):
    print(f"==== {name}", flush=True)
    result_file, log_file = RESULTS / f"{name}.json", RESULTS / f"{name}.log"
    result_file.unlink(missing_ok=True)
    started, tested = time.monotonic(), commit()
    with open(log_file, "wb") as log:
        passed = all([run_suite(arguments, log) for arguments in PLATFORMS[name]])
    text = log_file.read_text(errors="replace")
    result_file.write_text(json.dumps({
        "passed": passed, "commit": tested, "minutes": (time.monotonic() - started) / 60,
        "tests": sum(map(int, re.findall(r"^(\d+) passed, \d+ failed$", text, re.M))),
        "kernels": list(dict.fromkeys(re.findall(r"^== Linux ([^\s,]+)", text, re.M)))}))


def last_result(name):
    file = RESULTS / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None


def has_passed(name):
    return bool((result := last_result(name)) and result["passed"])


def print_table():
    rows = [("PLATFORM", "RESULT", "PASSED", "MIN", "COMMIT", "LINUX")]
    for name in PLATFORMS:
        result = last_result(name)
        rows.append((name, "not run", "", "", "", "") if not result else
                    (name, "passed" if result["passed"] else "FAILED", result["tests"] or "",
                     f"{result['minutes']:.0f}", result["commit"], " ".join(result["kernels"])))
    for row in rows:
        print("{:16} {:8} {:>6} {:>4}  {:9} {}".format(*row).rstrip())


def main():
    arguments = parse_arguments()
    chosen = [] if arguments.table else arguments.names or [
        name for name in PLATFORMS if not (arguments.failed and has_passed(name))]
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in chosen:
        run_platform(name)
    print_table()
    failed = [name for name in chosen if not has_passed(name)]
    for name in failed:
        print(f"failed: {name}; see {RESULTS / name}.log")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
