"""Recordings of several hosts, read together."""

import gzip
import json
import socket

from support import ROOT, TestCase, folded_stacks, kheat, names, row, run

FIXTURES = ROOT / "tests/fixtures"
HOT, QUIET, ARM = FIXTURES / "views/hot.kheat", FIXTURES / "views/quiet.kheat", FIXTURES / "arm64/scene.kheat"
# db1 and db2 overlap. The third has another kernel and architecture, and was recorded days later.
FLEET = ["--file", f"db1={HOT}", f"db2={HOT}", ARM]


def ask(*arguments):
    return json.loads(kheat(*arguments, "--json").stdout)


class SeveralHosts(TestCase):
    def test_a_row_by_host_is_that_host_alone_and_functions_add_up(self):
        hosts = ask(*FLEET, "top", "--by", "host", "--kernel")
        self.assertCountEqual(names(hosts), ["db1", "db2", "guest"])
        self.assertEqual([each["host"] for each in hosts["hosts"]], ["db1", "db2", "guest"])
        for name, path in ("db2", HOT), ("guest", ARM):
            alone = ask("--file", path, "top", "--kernel")
            self.assertAlmostEqual(row(hosts, name)["self_cores"], alone["matched_cores"], places=4)
            self.assertEqual(ask(*FLEET, "top", "--kernel", "--host", name)["rows"], alone["rows"])
        costs = [row(ask(*source, "modules"), "vmlinux")["charged_cores"]
                 for source in (FLEET, ["--file", HOT], ["--file", ARM])]
        self.assertAlmostEqual(costs[0], 2 * costs[1] + costs[2], places=4)

    def test_tables_name_the_hosts_and_say_how_they_were_added(self):
        text = kheat(*FLEET, "top", "--by", "process").stdout
        self.assertTrue(text.startswith("3 hosts, added up: db1, db2 and guest\n"), text)
        self.assertRegex(text, r"db1 +251 +via_core\n.* db2 +251 +via_core\n")
        self.assertIn("The hosts cover different times", text)
        self.assertNotIn("different times", kheat(*FLEET, "top", "--host", "db*").stdout)
        self.assertRegex(kheat(*FLEET, "events").stdout, r"db2 +unload +module +via_core")
        self.assertIn("Left out, with no such data in this range: db1 and db2.",
                      kheat(*FLEET, "top", "--off-cpu").stdout)

    def test_a_view_of_one_host_asks_for_one_and_then_answers(self):
        for command in (["why"], ["latency"], ["locks"], ["kvm"], ["annotate", "crc32_body"], ["alerts"],
                        ["modules", "ext4"], ["modules", "--unused"], ["top", "--pid", 251],
                        ["record", "-o", self.tmp / "one.kheat"]):
            with self.subTest(command):
                self.assertRegex(kheat(*FLEET, *command, status=1).stderr, r"db1, db2 and guest\n.*--host")
                if command[0] not in ("latency", "locks", "kvm"):
                    kheat(*FLEET, *command, "--host", "db2")
        self.assertTrue(kheat(*FLEET, "latency", "--host", "guest").stdout.startswith("Host guest\n"))
        saved = ask("--file", self.tmp / "one.kheat", "top")
        self.assertEqual((saved["host"], saved["matched"]), ("db2", ask("--file", HOT, "top")["matched"]))

    def test_rules_are_tried_and_checked_on_one_host(self):
        trial = ["alerts", "try", "--above", "10%", "--lasting", "1s"]
        self.assertRegex(kheat(*FLEET, *trial, status=1).stderr, r"db1, db2 and guest\n.*--host")
        alone = ask("--file", HOT, *trial)["rows"]
        self.assertIn("via_core", [each["module"] for each in alone])
        self.assertEqual(ask(*FLEET, *trial, "--host", "db2")["rows"], alone)
        self.assertIn("no host matches", kheat(*FLEET, *trial, "--host", "db3", status=2).stderr)
        self.assertEqual(kheat(*FLEET, "alerts", "check", "--host", "db2", status=None).stdout,
                         kheat("--file", HOT, "alerts", "check", status=None).stdout)

    def test_exports_keep_every_hosts_samples(self):
        alone = sum(count for _, count in folded_stacks(kheat("--file", HOT, "export").stdout))
        both = folded_stacks(kheat(*FLEET, "export", "--host", "db*", "--by", "host").stdout)
        for host in "db1", "db2":
            self.assertAlmostEqual(sum(count for frames, count in both if frames[0] == host), alone, delta=1)
        self.assertIn("3 hosts, added up", kheat(*FLEET, "export", "--format", "svg").stdout)
        kheat(*FLEET, "export", "-o", self.tmp / "all.pprof")
        for name in b"\x04host", b"\x03db2", b"\x05guest":
            self.assertIn(name, gzip.decompress((self.tmp / "all.pprof").read_bytes()))

    def test_following_counts_each_sample_once(self):
        lines = kheat(*FLEET, "top", "--by", "host", "--follow", "--interval", "5s", "--json").stdout
        self.assertEqual(sum(json.loads(line)["matched"] for line in lines.splitlines()),
                         ask(*FLEET, "top")["matched"])

    def test_two_hosts_are_compared_in_each_spelling(self):
        pair = ["--file", f"a={HOT}", "--file", f"b={QUIET}"]
        expected = ask("diff", "--before", HOT, "--after", QUIET)["rows"]
        for sides in (["--before-host", "a", "--after-host", "b"], ["--before", "a", "--after", "b"],
                      ["--host", "a,b"], []):
            with self.subTest(sides):
                diff = ask("diff", *pair, *sides)
                self.assertEqual((diff["before"]["host"], diff["after"]["host"]), ("a", "b"))
                self.assertEqual(diff["rows"], expected)
        self.assertIn("--after-host", kheat("diff", *pair, "--before-host", "a", status=2).stderr)
        for sides in ["--file", HOT, HOT], [*FLEET[:3], "--host", "db1,db2"]:
            diff = ask("diff", *sides, "--since", "5s")
            self.assertEqual([round(diff[side]["covered_seconds"]) for side in ("before", "after")], [5, 5])

    def test_machines_of_one_name_are_called_after_their_files(self):
        # Both were guests called "guest", of different architectures.
        pair = ["--file", HOT, ARM]
        self.assertCountEqual(names(ask(*pair, "top", "--by", "host", "--host", "guest")),
                              ["guest@hot.kheat", "guest@scene.kheat"])
        diff = ask("diff", *pair, "--before", "guest@scene.kheat", "--after", "guest@hot.kheat")
        self.assertEqual(diff["before"]["host"], "guest@scene.kheat")

    def test_a_host_that_is_not_there_lists_those_that_are(self):
        self.assertIn("db1, db2 and guest", kheat(*FLEET, "tree", "--host", "db1,web*", status=2).stderr)

    def test_a_named_source_is_not_written_over(self):
        copy = self.tmp / "a.kheat"
        copy.write_bytes(HOT.read_bytes())
        self.assertIn("being read", kheat("--file", f"a={copy}", "record", "-o", copy, status=2).stderr)


class ThisHost(TestCase):
    def test_a_daemon_answers_to_its_own_name_and_is_never_counted_twice(self):
        daemon = self.daemon(pid=self.workload("spin").pid)
        daemon.catch_up()
        here = socket.gethostname()
        self.assertEqual(names(daemon.json("top", "--by", "host", "--host", here)), [here])
        self.assertIn(here, daemon.kheat("top", "--for", "1h", "--host", "elsewhere", status=2).stderr)

        first, second = self.tmp / "1.kheat", self.tmp / "2.kheat"
        for path in first, second:
            daemon.kheat("record", "-o", path)
        self.assertIn("count twice", kheat("--file", first, second, ARM, "top", status=1).stderr)

    def test_a_file_of_perf_is_a_host_too(self):
        data = self.tmp / "perf.data"
        run("perf", "record", "-e", "cpu-clock", "--no-buildid-cache", "-o", data,
            "-p", self.workload("spin").pid, "--", "sleep", "0.3")
        hosts = ask("--file", HOT, f"built={data}", "top", "--by", "host")
        self.assertAlmostEqual(row(hosts, "built")["self_cores"], ask("--file", data, "top")["matched_cores"],
                               places=4)
