"""256 busy CPUs and 50,000 threads, fed to the real code that drains, names, stores and queries."""

import json
import tempfile

from support import BUILD, run
from support.figures import QUICK, figure

CPUS = 256
SECONDS = 70 if QUICK else 190


def measure(hertz):
    with tempfile.TemporaryDirectory() as state:
        result = json.loads(run(BUILD / "bench/big_host", state, SECONDS, hertz, timeout=600).stdout)
    assert result["samples"] == CPUS * hertz * 10, result
    return result


took, calm = measure(99), measure(19)
percent = took["percent"]
figure("CPU at 99 Hz, of one", sum(percent.values()), "%", at_most=6)
figure("  of which reading each CPU's event", percent["reading"], "%")
figure("  draining the tables, and accounting", percent["draining"], "%")
figure("  naming", percent["naming"], "%")
figure("  packing, writing and rolling up", percent["storing"], "%")
figure("CPU at 19 Hz, of one", sum(calm["percent"].values()), "%")
figure("peak memory, with the kernel's tables and rings", took["peak_mb"], "MB", at_most=200)
figure("  of which the kernel's", took["kernel_mb"], "MB")
figure("  at 19 Hz", calm["peak_mb"], "MB")
figure("top over 10 s", took["top_ms"], "ms", at_most=100)
