"""Alerts per simulated week of seeded traffic, sampled at 99 Hz."""

from support import BUILD, run
from support.figures import figure

for line in run(BUILD / "bench/alert_weeks", timeout=120).stdout.splitlines():
    title, alerts = line.split("\t")
    figure(title, int(alerts), "alerts/week", at_most=0 if title.startswith("default") else None,
           digits=0)
