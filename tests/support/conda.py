"""Programs from conda-forge, for the versions of runtimes that Debian lacks."""

import shutil
import sys

from .paths import ROOT

sys.path.append(str(ROOT / "tools"))

from unpack.cache import CACHE, digest, locked  # noqa: E402
from unpack.conda import install_from_conda  # noqa: E402


def conda_prefix(*packages):
    """A folder in the cache in which these are installed, as "openjdk=21"."""
    # An installation knows its own path, so it cannot be made aside and then moved.
    prefix = CACHE / "runtimes" / digest(*packages)
    with locked(prefix.name):
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install_from_conda(prefix, packages)
            (prefix / ".complete").touch()
    return prefix
