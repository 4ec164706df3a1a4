"""Alerts per simulated week, at 99 Hz and with auto: of seeded traffic, and of healthy loads that are recorded first."""

import functools
import itertools
import tempfile

from support import BUILD, TestCase, incidents, run
from support.figures import QUICK, figure

LOADS = {"compile": incidents.compile_job, "pgbench": incidents.pgbench, "loopback": incidents.loopback_traffic,
         "copy": functools.partial(incidents.file_copy, own_disk=False)}


def play(*arguments):
    for line in run(BUILD / "bench/alert_weeks", *arguments, timeout=900).stdout.splitlines():
        title, *numbers = line.split("\t")
        fixed, fixed_firing, automatic, automatic_firing, rate = map(float, numbers)
        most = 0 if title.startswith(("default", "harmful-finding")) else None
        print(title)
        figure(f"  at 99 Hz: firing {fixed_firing:.1%} of the time", fixed, "alerts/week", most, 1)
        figure(f"  auto, {rate:.0f} Hz on average: firing {automatic_firing:.1%}", automatic, "alerts/week", most, 1)


def rises():
    lines = [tuple(map(float, line.split())) for line in run(BUILD / "bench/alert_weeks", "rises").stdout.splitlines()]
    for cores, its in itertools.groupby(lines, lambda line: line[0]):
        _, full, fired = zip(*its)
        figure(f"auto, a rise to {cores:.0%}: the full rate after", list(full), "s", at_most=2, digits=1)
        figure("  within 2 s", 100 * sum(each <= 2 for each in full) / len(full), "% of rises", digits=1)
        figure("  the latest alert of the default rule", max(fired), "s", at_most=20, digits=1)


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


rises()
play()
for name in [] if QUICK else LOADS:
    with tempfile.TemporaryDirectory() as folder:
        record(LOADS[name], f"{folder}/load.kheat")
        play(name, f"{folder}/load.kheat")
