"""What guests are made of is kept in a cache outside the tree."""

import contextlib
import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kheat"


class SetupError(Exception):
    """The guest could not be put together; no test has run."""


def output_of(*command, **options):
    # kmod's tools are in sbin, which an ordinary user's PATH lacks.
    environment = {**os.environ, "LC_ALL": "C", "PATH": os.environ["PATH"] + ":/usr/sbin"}
    done = subprocess.run(command, env=environment, text=True, capture_output=True, **options)
    if done.returncode != 0:
        raise SetupError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextlib.contextmanager
def filling(entry):
    """Yields a scratch folder that becomes the cache entry only once it is complete."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-") as parent:
        scratch = Path(parent) / "entry"
        scratch.mkdir()
        yield scratch
        scratch.rename(entry)


@contextlib.contextmanager
def locked(name):
    """Keeps concurrent runs from making the same cache entry twice."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def unpack_packages(folder):
    """Replaces the Debian packages in a folder with their files."""
    for package in folder.glob("*.deb"):
        output_of("dpkg-deb", "--extract", package, folder)
        package.unlink()
