"""The tarball: where it is unpacked, and as a service in /usr/local."""

import shutil
from pathlib import Path

from support import Machine, run
from support.alerting import webhook_sink
from support.packages import CONFIG, TARBALL, PackageCase, ask, prepare_for_services

MATRIX_ONLY = True
MACHINE = Machine(systemd=True)
KERNELS = ["6.12"]


class Tarball(PackageCase):
    def setUp(self):
        super().setUp()
        # The host's Capstone must not stand in for the bundled one.
        for library in Path("/usr/lib").glob("*-linux-gnu/libcapstone.so.[0-9]*"):
            run("mount", "--bind", "/dev/null", library)
            self.addCleanup(run, "umount", library)

    def test_runs_in_a_folder_that_only_root_may_enter(self):
        (folder := self.tmp / "with a space").mkdir(mode=0o700)
        run("tar", "-xf", TARBALL, "-C", folder)
        [programs] = folder.glob("*/bin")
        self.assertGreater(ask("top", "--standalone", "--for", "2s", client=[programs / "kheat"])["samples"], 0)
        daemon = self.daemon(program=programs / "kheatd", config=webhook_sink(self.hook.url))
        self.assertEveryProgramWorks([programs / "kheat", "--socket", daemon.socket])

    def test_is_a_service_in_usr_local(self):
        """By the commands in docs/service.md."""
        prepare_for_services()
        for folder in ("/etc/kheat", "/var/lib/kheat"):
            self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        Path("/usr/local").mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "local", "/usr/local")
        self.addCleanup(run, "systemctl", "daemon-reload")
        self.addCleanup(run, "umount", "--lazy", "/usr/local")

        run("tar", "-xf", TARBALL, "-C", "/usr/local", "--strip-components=1")
        run("install", "-D", "-m", "644", "/usr/local/share/kheat/kheatd.toml", CONFIG)
        CONFIG.write_text(CONFIG.read_text() + webhook_sink(self.hook.url))
        run("systemd-sysusers")
        run("systemctl", "enable", "--now", "kheatd")
        self.addCleanup(run, "systemctl", "disable", "--now", "kheatd")
        self.assertServiceRuns()
        self.assertEveryProgramWorks(["/usr/local/bin/kheat"])
