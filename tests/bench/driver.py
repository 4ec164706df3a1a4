#!/usr/bin/python3
"""Runs each tests/bench/bench_NAME.py, one at a time and as root.

A benchmark prints each figure beside its target. A missed target is not an error: a benchmark
fails only when it cannot measure.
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
    failed = []
    for name in arguments.names or scripts:
        print(f"\n==== {name}", flush=True)
        if subprocess.run([sys.executable, "-B", scripts[name]], env=environment).returncode:
            failed.append(name)
    return f"error: could not run {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
