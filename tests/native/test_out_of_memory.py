"""Memory runs out and comes back. Sanitizers cannot run under such a limit."""

import resource

from support import TestCase, names, usage


class OutOfMemory(TestCase):
    def test_daemon_survives_and_recovers(self):
        daemon = self.daemon("--frequency", 999)
        daemon.catch_up()
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_DATA)
        in_use = int(usage.status_mb(daemon.pid, "VmData") * usage.MB)
        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (in_use, limits[1]))
        paths = self.workload("many_paths", 3)
        while "hot" not in paths.log():
            # `status` has the collector make a report, which must not keep it from its windows.
            for question in ["tree", "--limit", 0], ["status"]:
                answer = daemon.kheat(*question, status=None)
                self.assertRegex(answer.stderr, "^error: " if answer.returncode else "^$")
        self.assertTrue(daemon.running())
        self.assertRegex(daemon.log(), "bad_alloc|memory")

        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, limits)
        daemon.wait_until(lambda: "hot_leaf" in names(daemon.json("top", "--for", "1s")), "names")
        self.assertAccounted(daemon.json("top", "--since", "10m"))
