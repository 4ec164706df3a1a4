"""The packaged programs on the oldest libraries that they support: see tests/packages/oldest.py."""

import re
from pathlib import Path

from support import run
from support.alerting import Webhook, webhook_sink
from support.packages import DEB, PREPARED, PackageCase

MATRIX_ONLY = True
KERNELS = ["6.1"]
ARCHITECTURES = ["amd64"]


class Oldest(PackageCase):
    def setUp(self):
        super().setUp()
        self.root = Path("/mnt")
        for name in ("upper", "work"):
            (self.tmp / name).mkdir(mode=0o755)
        layers = f"lowerdir={PREPARED}/oldest/,upperdir={self.tmp}/upper,workdir={self.tmp}/work"
        run("mount", "-t", "overlay", "-o", layers, "oldest", self.root)
        self.addCleanup(run, "umount", "--recursive", "--lazy", self.root)
        for name in ("dev", "proc", "sys", "tmp"):
            (self.root / name).mkdir(exist_ok=True)
            run("mount", "--rbind", f"/{name}", self.root / name)
        run("dpkg-deb", "--extract", DEB, self.root)
        self.inside = ["chroot", self.root]

    def test_every_program_works(self):
        self.assertIn("version 2.34", run(*self.inside, "/lib64/libc.so.6").stdout)
        self.assertNotIn(b"GLIBCXX_3.4.30", (self.root / "usr/lib64/libstdc++.so.6").read_bytes())
        # The loader warns here of a symbol version that a library lacks.
        self.assertEqual(run(*self.inside, "/usr/libexec/kheat/kheat-post", status=1).stderr,
                         "kheat-post is for kheatd's use only\n")

        certificate, key = self.tmp / "certificate", self.tmp / "key"
        run("openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", "/CN=test", "-config", "/dev/null",
            "-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
        self.hook = self.enterContext(Webhook((certificate, key)))
        config = webhook_sink(self.hook.url, f'ca_file = "{certificate}"')

        def start(**options):
            daemon = self.daemon(prefix=self.inside, program="/usr/bin/kheatd", config=config, **options)
            return daemon, [*self.inside, "/usr/bin/kheat", "--socket", daemon.socket]
        daemon, client = start()
        self.assertEveryProgramWorks(client, self.root)
        libraries = set(re.findall(r"/\S+\.so\S*", Path(f"/proc/{daemon.pid}/maps").read_text()))
        self.assertEqual({Path(each).parent for each in libraries}, {self.root / "usr/lib64"})

        # Only what SQLite and zstd have stored outlasts a restart.
        self.assertEqual(daemon.stop(), 0)
        _, client = start(state_dir=daemon.state_dir)
        self.assertIn("burn_a", run(*client, "modules", "--since", "1h").stdout)

    def test_systemd_247_lacks_only_a_directive_of_248(self):
        """Ubuntu 22.04 has systemd 249, and RHEL 9.0 has 250."""
        self.assertIn("systemd 247", run(*self.inside, "systemd-analyze", "--version").stdout)
        done = run(*self.inside, "systemd-analyze", "verify", "--man=no", "kheatd.service")
        complaints = [line for line in done.stderr.splitlines() if "kheatd" in line]
        self.assertEqual(len(complaints), 1, complaints)
        self.assertIn("Unknown key name 'PrivateIPC'", complaints[0])
