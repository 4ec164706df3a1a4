#!/usr/bin/python3
"""Runs each tests/bench/bench_NAME.py, one at a time and as root.

A benchmark prints each figure beside its target. All of them run, and the exit status is 1 if one
missed a target or could not measure.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from support.privilege import become_root


def main():
    scripts = {file.stem.removeprefix("bench_"): file for file in sorted(HERE.glob("bench_*.py"))}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(scripts))
    parser.add_argument("--quick", action="store_true", help="fewer and shorter runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(scripts):
        parser.error(f"no benchmark is called {unknown.pop()}; there are {', '.join(scripts)}")
    become_root()

    environment = {**os.environ, "PYTHONPATH": str(HERE.parent)}
    if arguments.quick:
        environment["KHEAT_BENCH_QUICK"] = "1"
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    print(f"{os.cpu_count()} CPUs, {model}, Linux {platform.release()}, "
          f"load {os.getloadavg()[0]:.1f}")
    failures = []
    for name in arguments.names or scripts:
        print(f"\n==== {name}", flush=True)
        with subprocess.Popen([sys.executable, "-uB", scripts[name]], env=environment, text=True,
                              stdout=subprocess.PIPE) as benchmark:
            for line in benchmark.stdout:
                print(line, end="", flush=True)
                if "MISSED" in line:
                    failures.append(f"error: {name} missed a target: {' '.join(line.split())}")
        if benchmark.returncode:
            failures.append(f"error: could not run {name}")
    return "\n".join(failures) or 0


if __name__ == "__main__":
    sys.exit(main())
