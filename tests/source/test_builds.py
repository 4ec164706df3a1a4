"""From a clone to a running service, on each system that the source is said to build on."""

import os
import re
import subprocess
import sys

from support import ARCH, ROOT, TestCase

sys.path += [str(ROOT / "tools"), str(ROOT / "tests/guest")]

from systems import REPLACED, SLOW, system
from unpack.cache import locked
from unpack.roots import packages_of

# The verifier of each must take what that system's clang makes.
KERNELS = ["5.10", "6.1"] if ARCH == "amd64" else ["6.1"]

SID_PACKAGES = packages_of(ARCH, "build", "build-*", release="sid")


class Build(TestCase):
    time_limit = 2 * SLOW

    def build_and_serve(self, debian, *environment):
        """Returns what ./dev said of packages."""
        debian.path("build").mkdir()
        debian.path("build/CMakeCache.txt").write_text("KHEAT_WERROR:BOOL=ON\n")
        built = debian.run(*environment, "./dev", "build", status=None)
        if built.returncode:
            # Going on shows every error in one run.
            self.fail(built.stderr + debian.run("sh", "-c", "ninja -C build -k 0 kheatd kheat 2>&1", status=None).stdout)
        self.assertIn("-Werror", debian.path("build/compile_commands.json").read_text())
        self.assertNotIn("CMake Warning", built.stderr)
        print(f"built with {', '.join(self.versions(debian))}", flush=True)
        guest = [ROOT / "tests/guest/run", "--root", debian.root, "--from", ROOT / "tests/source/guest"]
        kernels = os.environ.get("KHEAT_TEST_KERNELS", "").split() or KERNELS
        # Several builds may run side by side, but a guest has deadlines.
        with locked("source-guest"):
            self.assertEqual(subprocess.call([*guest, *(f"--kernel={each}" for each in kernels)]), 0)
        return built.stderr

    def versions(self, debian):
        for program in ("g++", "clang", "cmake", "protoc"):
            yield program + " " + re.search(r"\d+(\.\d+)+", debian.run(program, "--version").stdout)[0]
        yield "fmt " + debian.run("pkg-config", "--modversion", "fmt").stdout.strip()


class Debian12(Build):
    def test_dev_installs_packages_and_builds_a_service(self):
        with system("bookworm") as debian:
            self.assertRegex(self.build_and_serve(debian), "installing .*libboost1.81-dev")


class Debian13(Build):
    def test_dev_installs_packages_and_builds_a_service(self):
        with system("trixie") as debian:
            self.assertRegex(self.build_and_serve(debian), "installing .*libboost-dev")


class Sid(Build):
    def test_gcc_builds_a_service(self):
        with system("sid", SID_PACKAGES) as debian:
            self.assertNotIn("installing", self.build_and_serve(debian))


class SidNewest(Build):
    """With all that Fedora, Arch and Ubuntu are known to have otherwise."""

    def test_clang_builds_a_service(self):
        with system("sid", SID_PACKAGES) as debian:
            debian.run("apt-get", "purge", "--yes", *REPLACED)
            debian.take_newest_libraries()
            debian.move_libiberty_as_red_hat()
            debian.remove_static_boost()
            debian.wrap_bpftool_as_ubuntu()
            self.build_and_serve(debian, "CC=clang", "CXX=clang++")
            self.assertIn("libabsl", debian.run("ldd", "build/bin/kheatd").stdout)
