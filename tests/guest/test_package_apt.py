"""The Debian package, installed by apt on clean systems."""

import os
from pathlib import Path

from support import ARCH, BUILD, Machine, Root, row, run, wait_for
from support.alerting import webhook_sink
from support.packages import CONFIG, DEB, VERSION, PackageCase, ask, unit

MATRIX_ONLY = True
KERNELS = ["6.1"]
ARCHITECTURES = [ARCH]

RELEASED = BUILD / f"released/kheat_0.1.0_{ARCH}.deb"


def apt(*arguments):
    return run("apt-get", "--yes", *arguments, timeout=600, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def is_installed(package):
    return run("dpkg-query", "--show", "--showformat=${db:Status-Status}", package, status=None).stdout == "installed"


class CleanSystem:
    def test_starts_by_itself_works_and_is_purged(self):
        self.assertFalse(list(Path("/usr/lib").glob("*/libcurl.so.4")), "apt would have nothing to resolve")
        apt("update")
        apt("install", DEB)
        self.assertServiceRuns()
        CONFIG.write_text(CONFIG.read_text() + webhook_sink(self.hook.url))
        run("systemctl", "reload", "kheatd")
        self.assertEveryProgramWorks()

        apt("purge", "kheat")
        self.assertEqual(unit("LoadState"), "not-found")
        left = ["/etc/kheat", "/run/kheat", "/usr/libexec/kheat", "/var/lib/kheat"]
        self.assertEqual([path for path in left if os.path.exists(path)], [])


class Debian12(CleanSystem, PackageCase):
    MACHINE = Machine(root=Root("bookworm", offered=(str(DEB),)))


class Debian13(CleanSystem, PackageCase):
    MACHINE = Machine(root=Root("trixie", offered=(str(DEB),)))


class Upgrade(PackageCase):
    MACHINE = Machine(root=Root("bookworm", offered=(str(RELEASED), str(DEB))))

    def test_history_alerts_and_configuration_of_the_release_are_kept(self):
        apt("update")
        apt("install", RELEASED)
        edited = CONFIG.read_text().replace('"hot-module"', '"my-rule"') + webhook_sink(self.hook.url)
        CONFIG.write_text(edited)
        run("systemctl", "reload", "kheatd")
        with self.module("via_core", cpu=1):
            wait_for(lambda: "firing" in self.hook.states(), "the alert", timeout=200)
        wait_for(lambda: "resolved" in self.hook.states(), "the alert to end", timeout=200)
        alert = ask("alerts", "show", self.hook.posts[0][1]["id"])
        charged = row(ask("modules", "--since", "1h"), "via_core")["charged"]
        self.assertEqual((ask("status")["version"], alert["rule"]), ("0.1.0", "my-rule"))

        # The shipped file has changed too, so dpkg would ask. This gives its default answer.
        done = apt("--option=Dpkg::Options::=--force-confdef", "--option=Dpkg::Options::=--force-confold",
                   "--auto-remove", "install", DEB)
        self.assertIn("1 upgraded", done.stdout)
        self.assertFalse(is_installed("libcapstone4"))
        self.assertServiceRuns()
        self.assertEqual(ask("status")["version"], VERSION)
        self.assertEqual(CONFIG.read_text(), edited)
        self.assertEqual(row(ask("modules", "--since", "1h"), "via_core")["charged"], charged)
        kept = ask("alerts", "show", alert["id"])
        self.assertEqual((kept["rule"], kept["state"]), ("my-rule", "resolved"))
        self.assertEqual(kept["evidence"]["core_work"][0]["via"], "via_core_checksum")
        self.assertEveryProgramWorks()
