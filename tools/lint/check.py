"""One run of one tool."""

import dataclasses
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclasses.dataclass
class Check:
    title: str
    command: list[str]

    def run(self) -> bool:
        """Prints the verdict, with the tool's output if it fails."""
        start = time.monotonic()
        done = subprocess.run(self.command, cwd=ROOT, text=True, errors="replace",
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        verdict = "FAIL" if done.returncode else "ok"
        print(f"{verdict:4} {time.monotonic() - start:5.1f} s  {self.title}\n"
              f"{done.stdout if done.returncode else ''}", end="", flush=True)
        return done.returncode == 0


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, cwd=ROOT, text=True, stdout=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(f"{done.stdout}error: {' '.join(map(str, command))} failed")
    return done.stdout
