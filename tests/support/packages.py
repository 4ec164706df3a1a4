"""The packages that `./dev package` makes, and what is expected of kheat once one is installed."""

import json
import os
import platform
import pty
import re
import select
import shutil
import termios
from pathlib import Path

from .alerting import Webhook
from .answers import row, was_running
from .case import TestCase
from .machine import Module
from .paths import ARCH, BUILD, ROOT
from .process import run, wait_for

VERSION = re.search(r"project\(kheat VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}

DEB = BUILD / f"kheat_{VERSION}_{ARCH}.deb"
RPM = BUILD / f"kheat-{VERSION}-1.{PROCESSORS[ARCH]}.rpm"
TARBALL = BUILD / f"kheat-{VERSION}-linux-{PROCESSORS[ARCH]}.tar.gz"
# What tests/packages/prepare makes.
PREPARED = BUILD / "package-tests"

CONFIG = Path("/etc/kheat/kheatd.toml")


def ask(*arguments, client=("/usr/bin/kheat",)):
    return json.loads(run(*client, "--json", *arguments).stdout)


def unit(name):
    """A property of kheatd.service."""
    return run("systemctl", "show", "--value", "--property", name, "kheatd").stdout.strip()


def prepare_for_services():
    """For a guest that has a copy of the host's /usr."""
    # Containers forbid packages to start services.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    # They would run at each daemon-reload, which is slow under emulation.
    run("sh", "-c", "rm -f /usr/lib/systemd/system-generators/*")


def dpkg(*arguments):
    """Every file of the host's /usr is slow to reach, so dpkg gets a database of its own."""
    os.makedirs("/var/lib/kheat-test-dpkg", exist_ok=True)
    run("dpkg", "--admindir=/var/lib/kheat-test-dpkg", "--force-depends", *arguments, timeout=240)


class PackageCase(TestCase):
    """`hook` is a webhook for the installed daemon to post to."""

    time_limit = 900

    def setUp(self):
        self.hook = self.enterContext(Webhook())

    def assertServiceRuns(self):
        self.assertEqual((unit("ActiveState"), unit("UnitFileState")), ("active", "enabled"))

    def assertEveryProgramWorks(self, client=("/usr/bin/kheat",), root=Path("/")):
        """`client` asks a daemon that has `hook` as a sink, and whose root folder is `root`."""
        self.assertEqual(run(*client, "--version").stdout.split()[-1], VERSION)
        self._user_code_is_annotated(client)
        self._module_is_annotated(client, root)
        posted = len(self.hook.posts)
        # The first post may run out of time while the guest reads libcurl from the host.
        wait_for(lambda: run(*client, "alerts", "test", status=None).returncode == 0, "a test alert to arrive")
        self.assertIn(f"kheat/{VERSION}", [headers["User-Agent"] for headers, _ in self.hook.posts[posted:]])
        self._live_view_is_drawn(client)
        # A busy host can keep the emulated collector from draining in time.
        problems = ask("status", client=client)["problems"]
        self.assertEqual([each for each in problems if "samples were lost" not in each], [])

    def _annotate(self, client, function):
        def sampled():
            return was_running(ask("top", "--by", "function", client=client), function)
        wait_for(sampled, f"samples of {function}", interval=1)
        return ask("annotate", function, "--since", "5m", client=client)["rows"]

    def _user_code_is_annotated(self, client):
        with self.workload("spin", cpu=1):
            instructions = self._annotate(client, "spin_leaf")
        self.assertIn("ret", [each["instruction"] for each in instructions])
        self.assertRegex(instructions[0]["file"], r"/spin\.c$")

    def _module_is_annotated(self, client, root):
        file = root / "lib/modules" / platform.release() / "updates/burn_a.ko"
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Module.file("burn_a"), file)
        with Module("burn_a", cpu=1):
            instructions = self._annotate(client, "burn_a_spin")
        file.unlink()
        self.assertIn("/modules/burner.h", [each.get("file") for each in instructions])
        self.assertGreater(row(ask("modules", "--since", "5m", client=client), "burn_a")["charged"], 0)

    def _live_view_is_drawn(self, client):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        termios.tcsetwinsize(theirs, (24, 100))
        view = self.spawn(*client, "top", stdin=theirs, stdout=theirs, env={**os.environ, "TERM": "xterm-256color"})
        drawn = bytearray()

        def has_drawn(text):
            while select.select([ours], [], [], 0)[0]:
                drawn.extend(os.read(ours, 65536))
            return text in drawn
        view.wait_until(lambda: has_drawn(b"CHARGED"), "the live view")
        self.assertIn(b"\x1b[?1049h", drawn, "it did not switch to the alternate screen")
        os.write(ours, b"q")
        wait_for(lambda: has_drawn(b"\x1b[?1049l"), "the terminal to be restored")
        self.assertEqual((view.wait(), view.log()), (0, ""))
