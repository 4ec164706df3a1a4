"""256 busy CPUs and 50,000 threads, fed to the real naming, store and query code."""

import json
import tempfile

from support import BUILD, run
from support.figures import QUICK, figure

CPUS = 256
SECONDS = 70 if QUICK else 190

with tempfile.TemporaryDirectory() as state:
    took = json.loads(run(BUILD / "bench/big_host", state, SECONDS, timeout=600).stdout)
assert took["samples"] == CPUS * 99 * 10, took

figure("CPU, of one", took["cpu_percent"], "%", at_most=10)
figure("  of which naming", took["naming_percent"], "%")
figure("peak memory, with the kernel's tables and rings", took["peak_mb"] + took["tables_mb"], "MB", at_most=250)
figure("  of which resident", took["peak_mb"], "MB")
figure("top over 10 s", took["top_ms"], "ms", at_most=100)
