"""What a build says when it cannot have what it needs."""

import os
import sys

from support import ARCH, ROOT, TestCase, run

sys.path += [str(ROOT / "tools"), str(ROOT / "tests/guest")]

from runner.userland import BOOTABLE
from unpack.installed import command_in, installed_root
from unpack.roots import packages_of

MINIMUM = [line for line in (ROOT / "packages/minimum.txt").read_text().splitlines() if not line.startswith("#")]


class CMake(TestCase):
    def configure(self, *settings, **environment):
        return run("cmake", "-S", ROOT, "-B", self.tmp / "build", "-G", "Ninja", *settings,
                   env={**os.environ, **environment}, status=1, timeout=self.time_limit).stderr

    def test_one_error_names_all_that_is_old_or_missing(self):
        for name, version in ("libbpf", "0.5.0"), ("libelf", "0.183"), ("libdw", "0.183"):
            (self.tmp / f"{name}.pc").write_text(f"Name: {name}\nDescription: old\nVersion: {version}\n")
        error = self.configure("-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON", PKG_CONFIG_PATH=str(self.tmp))
        self.assertRegex(error, r"cause: CLI11 [\d.]+ or later is needed, and was not found\n"
                                r" +libbpf [\d.]+ or later is needed, and this is 0.5.0\n"
                                r" +elfutils [\d.]+ or later is needed, and this is 0.183\n +fix: ")
        self.assertEqual(error.count("CMake Error"), 1, error)

    def test_every_listed_need_is_checked(self):
        checks = (ROOT / "cmake/Dependencies.cmake").read_text()
        self.assertEqual([line for line in MINIMUM if f"({line.split()[0]} " not in checks], [])


class Install(TestCase):
    def install_on(self, release):
        """In a Debian root that says it is that release, and whose apt-get only prints its arguments."""
        script = f"""echo VERSION_CODENAME={release} >/etc/os-release
                     ln -sf echo /usr/bin/apt-get
                     packages/install build"""
        root = installed_root("bookworm", [*BOOTABLE, "git"])
        return run(*command_in(root, ["sh", "-ec", script], readable=[ROOT], folder=ROOT)).stderr

    def test_each_known_release_is_asked_for_its_own_packages(self):
        for release, own, foreign in [("bookworm", "libboost1.81-dev", "libboost-dev"),
                                      ("trixie", "libboost-dev", "linux-tools-generic"),
                                      ("noble", "linux-tools-generic", "bpftool")]:
            with self.subTest(release):
                asked = self.install_on(release).partition("--no-install-recommends")[2].split()
                self.assertIn(own, asked)
                self.assertNotIn(foreign, asked)
                self.assertCountEqual(asked, packages_of(ARCH, "build", "build-*", release=release))

    def test_elsewhere_the_oldest_versions_are_named(self):
        said = self.install_on("jammy")
        self.assertNotIn("--no-install-recommends", said)
        self.assertRegex(said, r" CMake 3\.\d+,")
        self.assertLessEqual(set(MINIMUM), set(said.splitlines()[-1].strip().split(", ")))
