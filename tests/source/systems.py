"""Throw-away systems to build in, and the changes that make Debian look like other distributions."""

import contextlib
import tempfile
from pathlib import Path

from runner.userland import BOOTABLE
from support import ROOT, run
from unpack.cache import CACHE, cached, digest, output_of
from unpack.conda import install_from_conda
from unpack.installed import command_in, installed_root

# Seconds for one command, which may be a whole build on a busy machine.
SLOW = 3600

# Where the clone is inside a system. A guest sees only a root's /usr, /etc and /var.
CLONE = Path("/usr/src/kheat")

# Debian's packages for what `take_newest_libraries` brings.
REPLACED = ("libfmt-dev", "libprotobuf-dev", "libspdlog-dev", "protobuf-compiler")

# spdlog is solved apart, because each of its builds allows only the fmt of its day.
NEWEST = (("libprotobuf>=6.30", "libabseil", "fmt>=12.2"), ("spdlog>=1.17",))


class System:
    """A bootable copy of a clean root, with a clone of the checkout's last commit."""

    def __init__(self, scratch, suite, packages):
        self.root = scratch / "root"
        run("cp", "--archive", "--reflink=auto", installed_root(suite, [*BOOTABLE, "git", *packages]), self.root,
            timeout=SLOW)
        origin = scratch / "kheat.git"
        run("git", "-c", "safe.directory=*", "clone", "--quiet", "--bare", "--no-hardlinks", ROOT, origin, timeout=SLOW)
        run(*command_in(self.root, ["git", "clone", f"file://{origin}", CLONE], readable=[origin], keep_changes=True),
            timeout=SLOW)

    def path(self, inside):
        """The host's path for one that is absolute in the system, or relative to the clone."""
        return self.root / (CLONE / inside).relative_to("/")

    def run(self, *command, **options):
        """In the clone, with the host's compiler cache."""
        cache, size = (output_of("ccache", "--get-config", key).strip() for key in ("cache_dir", "max_size"))
        Path(cache).mkdir(parents=True, exist_ok=True)
        command = ["env", f"CCACHE_DIR={cache}", f"CCACHE_MAXSIZE={size}", *command]
        return run(*command_in(self.root, command, writable=[Path(cache)], folder=CLONE, keep_changes=True),
                   timeout=SLOW, **options)

    def take_newest_libraries(self):
        """As Fedora and Arch have them. Even sid's protobuf is from before Abseil."""
        for specifications in NEWEST:
            prefix = cached(CACHE / f"conda-{digest(specifications)}", lambda to: _from_conda(specifications, to))
            for folder in prefix.glob("env/*"):
                if folder.name in ("bin", "include", "lib"):
                    run("cp", "--archive", folder, self.path("/usr/local"), timeout=SLOW)
        self.run("ldconfig")

    def move_libiberty_as_red_hat(self):
        self.run("sh", "-c", "mv /usr/include/libiberty/* /usr/include && rmdir /usr/include/libiberty")

    def remove_static_boost(self):
        """Red Hat ships the archives in a package apart."""
        self.run("sh", "-c", "rm -r /usr/lib/*/libboost_url.a /usr/lib/*/cmake/boost_url-*-static")

    def wrap_bpftool_as_ubuntu(self):
        """As where the tools that are installed are not those of the running kernel."""
        wrapper, tools = self.path("/usr/sbin/bpftool"), self.path("/usr/lib/linux-tools/6.8.0-31-generic")
        tools.mkdir(parents=True)
        wrapper.rename(tools / "bpftool")
        wrapper.write_text('#!/bin/sh\necho "there is no bpftool for Linux $(uname -r)" >&2\nexit 2\n')
        wrapper.chmod(0o755)


@contextlib.contextmanager
def system(suite, packages=()):
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE, prefix=".system-") as scratch:
        yield System(Path(scratch), suite, packages)


def _from_conda(specifications, folder):
    # Without their dependencies, they use the system's C++ library and zlib.
    install_from_conda(folder / "env", specifications, with_dependencies=False)
