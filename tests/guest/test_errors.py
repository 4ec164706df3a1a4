"""What cannot work says why, and what to do about it."""

import re

from support import KHEAT, TestCase, kheat, row, run, wait_for

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
STANDALONE = [KHEAT, "top", "--standalone", "--for", "1s"]


class Refusals(TestCase):
    def assert_explains(self, done, cause, fix=""):
        self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
        self.assertRegex(done.stderr, re.compile(f"error: .*{cause}.*fix: .*{fix}", re.S))

    def test_no_daemon(self):
        self.assert_explains(kheat("top", status=None), "/run/kheat/kheat.sock", "--standalone")

    def test_no_permission_to_sample(self):
        self.assert_explains(run(*AS_NOBODY, *STANDALONE, status=None), "CAP_", "root")

    def test_debians_paranoia_is_not_passed_by_cap_perfmon(self):
        self.sysctl("kernel.perf_event_paranoid", 3)
        done = run("setpriv", "--bounding-set=-all,+bpf,+perfmon,+syslog", *STANDALONE, status=None)
        self.assert_explains(done, "perf_event_paranoid is 3.*CAP_SYS_ADMIN", "give kheatd CAP_SYS_ADMIN")

    def test_no_btf(self):
        script = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
        self.assert_explains(run("unshare", "--mount", "sh", "-c", script, "sh", *STANDALONE,
                                 status=None), "BTF")

    def test_nested_pid_namespace(self):
        self.assert_explains(run("unshare", "--pid", "--fork", "--mount-proc", *STANDALONE,
                                 status=None), "PID namespace")

    def test_impossible_frequency(self):
        done = run("kheatd", "--frequency", "1000000", "--socket", self.tmp / "socket", status=2)
        self.assertRegex(done.stderr, "frequency")


class HiddenAddresses(TestCase):
    def assert_blind_to_the_kernel(self, daemon, cause):
        self.module("burn_a", cpu=1)
        self.workload("spin", cpu=1)
        wait_for(lambda: "spin_leaf" in daemon.kheat("top", "--for", "1s").stdout, "user frames")
        top = daemon.json("top", "--comm", "burn_a")
        self.assertGreater(row(top, "[unknown]")["self"], 0)
        self.assertEqual(len(top["rows"]), 1)
        self.assertRegex(daemon.kheat("modules").stdout, "hid")
        self.assertIn(cause, daemon.kheat("status").stdout)

    def test_kptr_restrict_is_named_as_the_cause(self):
        self.sysctl("kernel.kptr_restrict", 2)
        daemon = self.daemon()
        self.assert_blind_to_the_kernel(daemon, "kptr_restrict")
        self.assertNotIn("CAP_", daemon.log().splitlines()[0])

        # This one daemon also serves to show what a stranger to its socket is told.
        done = run(*AS_NOBODY, KHEAT, "--socket", daemon.socket, "top", status=1)
        self.assertRegex(done.stderr, re.compile("permission denied.*group.*fix: ", re.S))

    def test_missing_capability_is_named_as_the_cause(self):
        self.sysctl("kernel.kptr_restrict", 1)
        daemon = self.daemon(prefix=["setpriv", "--bounding-set=-syslog"])
        self.assert_blind_to_the_kernel(daemon, "CAP_SYSLOG")
