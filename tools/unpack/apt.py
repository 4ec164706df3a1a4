"""apt with a state of its own, so that the host's sources, architectures and packages stay as they are."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cache import SetupError, output_of

RELEASE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Apt:
    """Sees the host's Debian mirrors as a machine of one architecture with nothing installed."""

    def __init__(self, state: Path, architecture: str, suite: str | None) -> None:
        self._archives = state / "archives"
        for folder in (self._archives, state / "lists"):
            (folder / "partial").mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text("".join(
            f"deb [signed-by={KEYRING}] {source} main\n" for source in _sources(suite)))
        settings = {"Dir::Etc::SourceList": state / "sources.list", "Dir::Etc::SourceParts": "/dev/null",
                    "Dir::Etc::Preferences": "/dev/null", "Dir::Etc::PreferencesParts": "/dev/null",
                    "Dir::State": state, "Dir::State::status": state / "status", "Dir::Cache": state,
                    "Dir::Cache::pkgcache": "pkgcache.bin", "Acquire::Languages": "none",
                    "APT::Architecture": architecture, "APT::Architectures": architecture,
                    "Debug::NoLocking": "true"}
        self._options = [f"--option={name}={value}" for name, value in settings.items()]
        output_of("apt-get", *self._options, "update", "--error-on=any")

    def dependencies(self, package: str, prefix: str) -> list[str]:
        """Those of the package's direct dependencies that start with a pattern."""
        listing = output_of("apt-cache", *self._options, "depends", "--important", package)
        return re.findall(rf"Depends: ({prefix}\S+)", listing)

    def unpack(self, packages: list[str], root: Path) -> None:
        output_of("apt-get", *self._options, "download", *packages, cwd=self._archives)
        self._extract(root)

    def unpack_with_dependencies(self, packages: list[str], root: Path) -> None:
        output_of("apt-get", *self._options, "install", "--download-only", "--yes",
                  "--no-install-recommends", *packages)
        self._extract(root)

    def _extract(self, root: Path) -> None:
        def extract(package: Path) -> None:
            output_of("dpkg-deb", "--extract", package, root)
            package.unlink()

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(extract, sorted(self._archives.glob("*.deb"))))


@contextlib.contextmanager
def private_apt(architecture: str, suite: str | None = None) -> Iterator[Apt]:
    """For one suite, or else for Debian 12 with the updates that the host takes."""
    with tempfile.TemporaryDirectory(prefix="kheat-apt-") as state:
        yield Apt(Path(state), architecture, suite)


def _sources(suite: str | None) -> list[str]:
    listing = output_of("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Origin: Debian")
    mirrors = dict(line.split() for line in listing.splitlines())
    if RELEASE not in mirrors:
        raise SetupError("apt knows no mirror of Debian 12\nfix:   run apt-get update, on Debian 12")
    if suite:
        return [f"{mirrors[RELEASE]} {suite}"]
    return [f"{mirrors[name]} {name}" for name in (RELEASE, f"{RELEASE}-updates", f"{RELEASE}-security")
            if name in mirrors]
