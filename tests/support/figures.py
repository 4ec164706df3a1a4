"""How benchmarks print what they measure."""

import os
import statistics

# Set by `./dev bench --quick`.
QUICK = "KHEAT_BENCH_QUICK" in os.environ


def spread(values, digits=2):
    """The median, then the least and the greatest."""
    text = f"{statistics.median(values):.{digits}f}"
    return text if len(values) == 1 else f"{text} ({min(values):.{digits}f}..{max(values):.{digits}f})"


def figure(name, values, unit, at_most=None, digits=2, at_least=None):
    """Prints one measurement, or the spread of a list of them, beside its target."""
    values = values if isinstance(values, list) else [values]
    line = f"{name:52} {spread(values, digits) + ' ' + unit:30}"
    if at_most is not None:
        verdict = "met" if statistics.median(values) <= at_most else "MISSED"
        line += f" target {at_most:,g} {unit}: {verdict}"
    if at_least is not None:
        verdict = "met" if statistics.median(values) >= at_least else "MISSED"
        line += f" target at least {at_least:,g} {unit}: {verdict}"
    print(line.rstrip(), flush=True)
