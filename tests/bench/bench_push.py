"""What pushing and scraping cost a host: made-up hosts whose CPUs are all busy, and then a real sender."""

import json
import re
import tempfile
from pathlib import Path

from support import BUILD, Daemon, Workload, run
from support.figures import QUICK, figure
from support.otlp import OtlpReceiver, loopback_certificate, otlp_push

PROGRAM = BUILD / "bench/push"
RUNS = 1 if QUICK else 3


def measure(state, job, title):
    runs = [json.loads(run(PROGRAM, "ask", state, job, timeout=600).stdout) for _ in range(RUNS)]
    figure(f"  {title}: CPU", [each["cpu_ms"] for each in runs], "ms", digits=0)
    # The target is the most that one query may hold by default.
    figure("    memory", [each["mb"] for each in runs], "MB", at_most=160, digits=0)
    figure("    compressed", runs[0]["bytes"] / 1e3, "kB", digits=0)
    figure("    before compression", runs[0]["plain"] / 1e3, "kB", at_most=2000, digits=0)
    figure("    samples", runs[0]["samples"], "rows", at_most=16_000, digits=0)
    return runs[0]


for cpus in 2, 16, 64, 128, 256:
    print(f"{cpus} busy CPUs")
    with tempfile.TemporaryDirectory() as state:
        run(PROGRAM, "make", state, cpus, timeout=900)
        # Only the largest host's minute has enough rows to be taken from its roll-up.
        for job, title in [("push", "a minute's push"), ("late", "the same when it is late")][:2 if cpus == 256 else 1]:
            figure("    time without its callers", 100 * measure(state, job, title)["folded"], "%",
                   at_most=50 if job == "push" else None, digits=0)
        scraped = measure(state, "scrape", "a scrape of 14 s")
        figure("    label sets", scraped["label_sets"], "sets", at_most=500, digits=0)
        folded = re.search(r"([\d.]+)% of the time", scraped["comments"])
        figure("    time without its callers", float(folded[1]) if folded else 0, "%", digits=0)
        received, idle, lost = map(int, re.search(r"(\d+) samples, (\d+) idle, (\d+) lost", scraped["comments"]).groups())
        assert scraped["total"] == received - idle - lost, scraped

with tempfile.TemporaryDirectory() as folder:
    certificate = loopback_certificate(Path(folder))
    with OtlpReceiver(certificate) as receiver, Workload("spin") as spinner, Daemon(
            pid=spinner.pid, config=otlp_push(receiver.url, f'ca_file = "{certificate[0]}"')) as daemon:
        def children_after(requests):
            daemon.wait_until(lambda: len(receiver.requests) >= requests, "requests")
            status = daemon.json("status")
            return status["cost"]["child_cpu_seconds"], status["pushes"][0]["sent_requests"]

        (cpu_before, before), (cpu_after, after) = children_after(3), children_after(8 if QUICK else 23)
        figure("kheat-post, for each request over TLS", 1000 * (cpu_after - cpu_before) / (after - before), "ms", digits=0)
