"""The daemon's memory, and how soon monitoring is answered, while every view is asked about deep stacks."""

import resource
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from support import Daemon, Workload, usage
from support.alerting import fetch, http_url
from support.figures import QUICK, figure

ALL = ["--since", "1d"]
# The service's MemoryMax=. A limit on data counts more than is resident, so it is the harder one.
CAP = 1 << 30
# With the default tables, half of such stacks would keep only 8 frames.
CONFIG = "[sampling]\ntable_rows = 12000\n[http]\nlisten = 0\n"


def timed(action):
    start = time.monotonic()
    return action(), time.monotonic() - start


def sampled(daemon, deep, seconds):
    deep.send_signal(signal.SIGCONT)
    time.sleep(seconds)
    deep.send_signal(signal.SIGSTOP)
    daemon.catch_up()
    print(f"{daemon.json('status')['stored']:,} stacks of 200 frames")


def four_at_once(daemon, *question):
    """What became of four of one question, and how long each cheap one took meanwhile."""
    url = http_url(daemon)
    cheap = [lambda: daemon.json("status"), lambda: daemon.kheat("alerts", "check"),
             lambda: fetch(f"{url}/metrics"), lambda: daemon.json("top", "--since", "1s")]
    waits = []
    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(timed, lambda: daemon.kheat(*question, status=None, timeout=900))
                 for _ in range(4)]
        while not all(each.done() for each in asked):
            waits += [1000 * timed(ask)[1] for ask in cheap]
            time.sleep(0.2)
    outcomes = {done.stderr.partition("\n")[0] if done.returncode else "answered"
                for done, _ in (each.result() for each in asked)}
    assert not any("ran out of memory" in outcome for outcome in outcomes), outcomes
    slowest = max(each.result()[1] for each in asked)
    print(f"  4 x {' '.join(question).removesuffix(' ' + ' '.join(ALL))[:46]:46} {slowest:5.1f} s  "
          + ", ".join(outcomes))
    return waits


def main():
    with (Workload("deep", 0) as deep, tempfile.TemporaryDirectory() as folder,
          Daemon("--frequency", 4000, pid=deep.pid, config=CONFIG) as daemon):
        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (CAP, CAP))
        sampled(daemon, deep, 13)
        waits = four_at_once(daemon, "tree", "--limit", "3", *ALL)
        figure("peak memory", usage.status_mb(daemon.pid, "VmHWM"), "MB", at_most=300, digits=0)

        sampled(daemon, deep, 12 if QUICK else 108)
        figure("peak memory, before any question", usage.status_mb(daemon.pid, "VmHWM"), "MB", digits=0)
        for question in ["top", "top --by thread", "modules", "modules vmlinux", "modules --unused",
                         "tree --limit 3", "tree", "tree --depth 2 --limit 0", "tree --limit 0",
                         "tree --bottom-up", "tree --callers step10", "tree --callees step11",
                         "annotate step10", "events", "alerts", "alerts try", "latency", "kvm",
                         "export --format folded", f"export -o {folder}/a.pprof",
                         f"export -o {folder}/a.html", f"record -o {folder}/a.kheat"]:
            waits += four_at_once(daemon, *question.split(), *ALL)
        waits += four_at_once(daemon, "diff", "--before", "1d..1m", "--after", "1m")
        figure("peak memory", usage.status_mb(daemon.pid, "VmHWM"), "MB", at_most=512, digits=0)
        figure("status, alerts check, /metrics, top --since 1s", waits, "ms", digits=0)
        figure("  the slowest", max(waits), "ms", at_most=1000, digits=0)


main()
