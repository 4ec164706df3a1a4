"""Owners on this machine's kernel, however that was built."""

from support import ROOT, TestCase, names, run
from support.owners import assert_filters_are_named

# As a module or as a built-in, these have the name of their type.
FILE_SYSTEMS = {"ext4", "xfs", "btrfs", "overlay"}


class Owners(TestCase):
    def test_filters_and_loads_have_their_owners(self):
        daemon = self.daemon()
        assert_filters_are_named(self, daemon)

        def subsystems(load):
            return daemon.json("top", "--for", "1s", "--pid", load.pid, "--by", "subsystem")

        for kind, subsystem in (("datagrams", "network"), ("faults", "memory")):
            with self.workload("trouble", kind) as load:
                load.wait_for_log("ready")
                self.assertEqual(names(subsystems(load))[0], subsystem)

    def test_file_system_is_found_by_name_whether_or_not_it_is_built_in(self):
        daemon = self.daemon()
        self.spawn("sh", "-c", f"while :; do ls -R {ROOT}/daemon {ROOT}/tests; done >/dev/null")
        kind = run("findmnt", "--noheadings", "--output", "FSTYPE", "--target", ROOT).stdout.split()[-1]
        chosen = ["--module", kind] if kind in FILE_SYSTEMS else []

        def found():
            return "filesystem" in names(daemon.json("top", "--for", "1s", "--by", "subsystem", *chosen))

        daemon.wait_until(found, f"samples in {kind}")
