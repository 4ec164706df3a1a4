"""The arm64 Debian package. Its guest has no apt, so dpkg installs it and checks no dependency."""

from support import Machine, run
from support.alerting import webhook_sink
from support.packages import CONFIG, DEB, PackageCase, dpkg, prepare_for_services, unit

MATRIX_ONLY = True
MACHINE = Machine(systemd=True)
KERNELS = ["6.12"]
ARCHITECTURES = ["arm64"]


class Deb(PackageCase):
    def test_starts_by_itself_works_and_is_removed(self):
        prepare_for_services()
        self.addCleanup(dpkg, "--purge", "kheat")
        dpkg("--install", DEB)
        self.assertServiceRuns()
        self.assertIn(".TH KHEAT 1", run("zcat", "/usr/share/man/man1/kheat.1.gz").stdout)
        CONFIG.write_text(CONFIG.read_text() + webhook_sink(self.hook.url))
        run("systemctl", "reload", "kheatd")
        self.assertEveryProgramWorks()
        dpkg("--remove", "kheat")
        self.assertEqual(unit("ActiveState"), "inactive")
