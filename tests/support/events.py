"""What the tests of events and of locks share."""

import re
from pathlib import Path

from .process import run


def counted_by_perf(event, *command, perf=("perf",)):
    """What `perf stat` counts for a command."""
    return count_in(run(*perf_stat(event, *command, perf=perf)).stderr, event)


def perf_stat(event, *command, perf=("perf",)):
    return *perf, "stat", "-x,", "-e", event, "--", *command


def count_in(text, event):
    """The count in what perf_stat() has printed."""
    return int(re.search(rf"^(\d+),,{re.escape(event)}", text, re.MULTILINE)[1])


def dropping(count):
    """A command that has the module dropper drop packets: in a tasklet, if the count is negative."""
    return "sh", "-c", f"echo {count} >/proc/dropper"


def contending(*locks, milliseconds=200):
    """A command that waits for each of these locks of the module contender in turn."""
    script = f'for lock in "$@"; do echo "$lock {milliseconds}" >/proc/contender; done'
    return "taskset", "-c", "1", "sh", "-c", script, "-", *locks


def take_contenders_wait():
    """The milliseconds that the module has timed since the last call."""
    parameter = Path("/sys/module/contender/parameters/waited_us")
    waited = int(parameter.read_text())
    parameter.write_text("0")
    return waited / 1000
