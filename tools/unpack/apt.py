"""apt with a state of its own, so that the host's sources, architectures and packages stay as they are."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cache import output_of

RELEASE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Apt:
    """Sees the host's Debian mirrors as a machine of one architecture with nothing installed."""

    def __init__(self, state: Path, architecture: str, suite: str) -> None:
        self._archives = state / "archives"
        for folder in (self._archives, state / "lists"):
            (folder / "partial").mkdir(parents=True)
        self._status = state / "status"
        self._status.touch()
        (state / "sources.list").write_text("".join(f"{line}\n" for line in sources(suite)))
        settings = {"Dir::Etc::SourceList": state / "sources.list", "Dir::Etc::SourceParts": "/dev/null",
                    "Dir::Etc::Preferences": "/dev/null", "Dir::Etc::PreferencesParts": "/dev/null",
                    "Dir::State": state, "Dir::State::status": self._status, "Dir::Cache": state,
                    "Dir::Cache::pkgcache": "pkgcache.bin", "Acquire::Languages": "none",
                    "APT::Architecture": architecture, "APT::Architectures": architecture,
                    "Debug::NoLocking": "true"}
        if suite.endswith("-backports"):
            settings["APT::Default-Release"] = suite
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

    def download_missing(self, needs: list[str], status: Path, folder: Path) -> None:
        """What a system with this dpkg status lacks. Each need is written as in a Depends field."""
        shutil.copy(status, self._status)
        output_of("apt-get", *self._options, "satisfy", "--download-only", "--yes",
                  "--no-install-recommends", *needs)
        for package in self._archives.glob("*.deb"):
            # apt writes an epoch's colon as %3a, and would decode that when it fetches the file.
            shutil.move(package, folder / package.name.replace("%", "_"))

    def _extract(self, root: Path) -> None:
        def extract(package: Path) -> None:
            output_of("dpkg-deb", "--extract", package, root)
            package.unlink()

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(extract, sorted(self._archives.glob("*.deb"))))


@contextlib.contextmanager
def private_apt(architecture: str, suite: str = RELEASE) -> Iterator[Apt]:
    """For a release with its security updates, for sid, or for a release's backports on top of it."""
    with tempfile.TemporaryDirectory(prefix="kheat-apt-") as state:
        yield Apt(Path(state), architecture, suite)


def host_settings() -> list[str]:
    """The lines of the host's apt.conf that say how its mirrors are reached."""
    return output_of("apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https",
                     "Acquire::Check-Valid-Until", "Acquire::Check-Date").splitlines()


def sources(suite: str) -> list[str]:
    """The lines of a sources.list."""
    return [f"deb [signed-by={KEYRING}] {archive} main contrib" for archive in _archives(suite)]


def _archives(suite: str) -> list[str]:
    """On the host's mirrors if it has any, and else on Debian's own."""
    archive, security = "http://deb.debian.org/debian", "http://deb.debian.org/debian-security"
    listing = output_of("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Origin: Debian")
    for name, mirror in map(str.split, listing.splitlines()):
        if name.endswith("-security"):
            security = mirror
        else:
            archive = mirror
    # Neither gets updates apart from its archive: bullseye's have ended, and mirrors are dropping them.
    if suite in ("sid", "bullseye"):
        return [f"{archive} {suite}"]
    release = suite.removesuffix("-backports")
    return [f"{archive} {name}" for name in dict.fromkeys([release, f"{release}-updates", suite])] + [
        f"{security} {release}-security"]
