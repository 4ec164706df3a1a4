"""Programs from conda-forge, for the versions of runtimes that Debian lacks."""

import shutil
import sys

from .paths import ROOT

sys.path.append(str(ROOT / "tools"))

from unpack.cache import CACHE, SetupError, digest, locked, output_of  # noqa: E402


def conda_prefix(*packages):
    """A folder in the cache in which these are installed, as "openjdk=21"."""
    # An installation knows its own path, so it cannot be made aside and then moved.
    prefix = CACHE / "runtimes" / digest(*packages)
    with locked(prefix.name):
        if not (prefix / ".complete").exists():
            if not shutil.which("micromamba"):
                raise SetupError(f"cannot get {' '.join(packages)}\ncause: it comes from conda-forge, and micromamba "
                                 "is not installed\nfix:   put micromamba on your PATH")
            shutil.rmtree(prefix, ignore_errors=True)
            output_of("micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge",
                      "--prefix", prefix, *packages)
            (prefix / ".complete").touch()
    return prefix
