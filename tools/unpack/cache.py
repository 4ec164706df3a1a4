"""What cross builds and guests are made of is kept in a cache outside the tree."""

import contextlib
import fcntl
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kheat"


class SetupError(Exception):
    """Something could not be put together; nothing has been built or tested with it."""


def output_of(*command: str | Path, **options: Any) -> str:
    # kmod's tools are in sbin, which an ordinary user's PATH lacks.
    environment = {**os.environ, "LC_ALL": "C", "PATH": os.environ["PATH"] + ":/usr/sbin"}
    try:
        done = subprocess.run(command, env=environment, text=True, capture_output=True, **options)
    except FileNotFoundError:
        raise SetupError(f"{command[0]} is not installed\nfix:   run ./dev install") from None
    if done.returncode != 0:
        raise SetupError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def digest(*parts: object) -> str:
    """For the name of an entry that depends on these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Keeps concurrent runs from making the same cache entry twice."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(entry: Path, fill: Callable[[Path], None]) -> Path:
    """Returns the entry. If it is missing, `fill` completes a scratch folder that then becomes it."""
    with locked(entry.name):
        if not entry.exists():
            entry.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-") as parent:
                scratch = Path(parent) / "entry"
                scratch.mkdir()
                fill(scratch)
                scratch.rename(entry)
    return entry
