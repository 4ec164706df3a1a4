"""The RPM, with real rpm and systemd. The guest is a Debian, so host.rpm stands for its packages."""

import grp
import shutil
from pathlib import Path

from support import Machine, row, run
from support.alerting import webhook_sink
from support.packages import CONFIG, PREPARED, RPM, PackageCase, ask, prepare_for_services, unit

MATRIX_ONLY = True
MACHINE = Machine(systemd=True)
KERNELS = ["6.12"]


class Rpm(PackageCase):
    def setUp(self):
        super().setUp()
        prepare_for_services()
        for folder in ("/etc/kheat", "/var/lib/kheat"):
            self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        self.addCleanup(self.rpm, "--erase", "kheat", status=None)
        # Another test's package may have left the group.
        run("sed", "-i", "/^kheat:/d", "/etc/group", *Path("/etc").glob("gshadow"))

    def rpm(self, *arguments, **options):
        # Without --force-debian, Debian's rpm advises against itself.
        careful = ["--force-debian"] if arguments[0] in ("--install", "--upgrade", "--erase") else []
        done = run("rpm", "--dbpath", self.tmp, *careful, *arguments, timeout=300, **options)
        self.assertNotIn("scriptlet failed", done.stderr)
        return done

    def test_from_installation_to_removal(self):
        self.assertIn("libc.so.6(GLIBC_2.34)(64bit) is needed", self.rpm("--install", RPM, status=1).stderr)
        self.rpm("--install", PREPARED / "host.rpm")
        self.rpm("--install", RPM)
        self.rpm("--verify", "kheat")
        self.assertServiceRuns()
        self.assertEqual(Path("/run/kheat/kheat.sock").stat().st_gid, grp.getgrnam("kheat").gr_gid)
        edited = CONFIG.read_text() + webhook_sink(self.hook.url)
        CONFIG.write_text(edited)
        run("systemctl", "reload", "kheatd")
        self.assertEveryProgramWorks()

        pid = unit("MainPID")
        self.rpm("--upgrade", PREPARED / "next.rpm")
        self.assertServiceRuns()
        self.assertNotEqual(unit("MainPID"), pid)
        self.assertEqual(CONFIG.read_text(), edited)
        self.assertIn("New in this release", Path(f"{CONFIG}.rpmnew").read_text())
        self.assertGreater(row(ask("modules", "--since", "1h"), "burn_a")["charged"], 0)

        run("systemctl", "disable", "--now", "kheatd")
        self.rpm("--upgrade", "--oldpackage", RPM)
        self.assertEqual((unit("ActiveState"), unit("UnitFileState")), ("inactive", "disabled"))

        run("systemctl", "enable", "--now", "kheatd")
        self.rpm("--erase", "kheat")
        self.assertEqual((unit("ActiveState"), unit("LoadState")), ("inactive", "not-found"))
        self.assertEqual(list(Path("/etc/systemd/system").glob("*/kheatd.service")), [])
        self.assertFalse(Path("/usr/libexec/kheat").exists())
        self.assertEqual(Path(f"{CONFIG}.rpmsave").read_text(), edited)
        self.assertTrue(Path("/var/lib/kheat/history.db").exists())
