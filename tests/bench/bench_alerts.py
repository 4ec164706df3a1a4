"""Alerts per simulated week, sampled at 99 Hz: of seeded traffic, and of healthy loads that are recorded first."""

import functools
import tempfile

from support import BUILD, TestCase, incidents, run
from support.figures import QUICK, figure

LOADS = {"compile": incidents.compile_job, "pgbench": incidents.pgbench, "loopback": incidents.loopback_traffic,
         "copy": functools.partial(incidents.file_copy, own_disk=False)}


def play(*arguments):
    for line in run(BUILD / "bench/alert_weeks", *arguments, timeout=900).stdout.splitlines():
        title, alerts = line.split("\t")
        figure(title, int(alerts), "alerts/week", digits=0,
               at_most=0 if title.startswith(("default", "harmful-finding")) else None)


def record(stage, file):
    case = TestCase()
    try:
        # The weeks repeat whatever noise the recording has, so it is sampled finely.
        daemon = case.daemon("--frequency", 999)
        stage(case)
        daemon.catch_up()
        daemon.kheat("record", "--for", "30s", "-o", file, timeout=90)
    finally:
        case.doCleanups()


play()
for name in [] if QUICK else LOADS:
    with tempfile.TemporaryDirectory() as folder:
        record(LOADS[name], f"{folder}/load.kheat")
        play(name, f"{folder}/load.kheat")
