"""What a release wrote and answered, as tests/fixtures/released/VERSION/ holds it."""

import contextlib
import gzip
import json
import math
import re
import shutil
import tempfile
import time
from pathlib import Path

from .daemon import Daemon
from .paths import ROOT
from .process import Process

FIXTURES = ROOT / "tests/fixtures/released"

RULE = """
[[alert]]
name = "burning"
module = "*burn*"
above = "10%"
for = "2s"
severity = "critical"
"""
CONFIG = '[trace]\nalways = ["latency", "irq", "kvm"]\n[http]\nlisten = 0\n' + RULE

# Advice for people, which may be reworded, and which depends on the machine that is asked.
PROSE = {"note", "fix"}

# Five minutes after the scene, when no tier of its history has expired.
SOON_AFTER = 1_797_768_300
# The part of the scene that the release itself rolled up.
FIRST_PART = "--since 2026-12-20T11:50:00Z --until 2026-12-20T12:00:00Z"


@contextlib.contextmanager
def copied_state(release):
    with tempfile.TemporaryDirectory() as copy:
        yield shutil.copytree(release / "state", copy, dirs_exist_ok=True)


@contextlib.contextmanager
def daemon_on(state, hours_later):
    """With a clock that is set to suit the scene."""
    (faketime,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    clock = ["env", f"LD_PRELOAD={faketime}", "DONT_FAKE_MONOTONIC=1",
             f"FAKETIME={round(SOON_AFTER + hours_later * 3600 - time.time()):+}"]
    # Under a slow rule, the alert that was firing stays so for as long as a test takes.
    slow_rule = RULE.replace('"2s"', '"10m"')
    with (Process("sleep", "infinity") as idle,
          Daemon(state_dir=state, pid=idle.pid, prefix=clock, config=slow_rule) as daemon):
        yield daemon


@contextlib.contextmanager
def opened_history(release):
    """A daemon on a copy of the release's state."""
    with copied_state(release) as state, daemon_on(state, hours_later=0) as daemon:
        yield daemon


@contextlib.contextmanager
def rolled_up_history(release):
    """The same, once its seconds have expired."""
    with copied_state(release) as state:
        # A leap of the clock ages nothing until it is an hour old, so there are two.
        with daemon_on(state, hours_later=2) as daemon:
            daemon.catch_up()
        with daemon_on(state, hours_later=4) as daemon:
            daemon.wait_until(lambda: "thread" in daemon.json("top", "--limit", 1, *FIRST_PART.split())["dropped"],
                              "the seconds to expire")
            yield daemon


def read_answers(release):
    """For "recording", "history" and "rolled up", pairs of kheat's arguments and what it printed."""
    return json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))


def parsed(arguments, output):
    return json.loads(output) if "--json" in arguments else output


def differences(pinned, found, path=""):
    if isinstance(pinned, dict) and isinstance(found, dict):
        for key, value in pinned.items():
            if key not in found:
                yield f"{path}.{key} is missing"
            elif key not in PROSE:
                yield from differences(value, found[key], f"{path}.{key}")
    elif isinstance(pinned, list) and isinstance(found, list):
        if len(pinned) != len(found):
            yield f"{path} has {len(found)} entries, not {len(pinned)}"
        for index, pair in enumerate(zip(pinned, found)):
            yield from differences(*pair, f"{path}[{index}]")
    elif pinned != found and not (isinstance(pinned, float) and math.isclose(pinned, found)):
        yield f"{path} is {found!r:.200}, not {pinned!r:.200}"


def metric_shapes(text):
    """Each metric's type, and the names of its labels if it has a series."""
    types = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.M))
    labels = {name: set(re.findall(r'(\w+)="(?:[^"\\]|\\.)*"', inside))
              for name, inside in re.findall(r"^(\w+)(\{.*\})? \S+$", text, re.M)}
    return types, labels
