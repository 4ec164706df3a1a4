"""kheat's commands, against a daemon that records this test's own processes."""

import gzip
import json
import os
import re
import signal
import socket
import subprocess

from support import KHEAT, ROOT, Daemon, TestCase, Workload, folded_stacks, kheat, names, row, run, wait_for
from support.alerting import fetch, http_url
from support.user_code import build

ODD_NAME = b'a;b\n"\x1b[2J\xc3'


def pprof_top(text):
    """Flat and cumulative counts by function, from `pprof -top`."""
    lines = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.+)$", text, re.M)
    return {name: (int(flat), int(total)) for flat, total, name in lines}


class OneRange(TestCase):
    """Every view of the same two seconds."""

    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 499, config="[http]\nlisten = 0\npprof = true"))
        cls.syscalls = cls.enterClassContext(Workload("syscalls"))
        cls.odd = cls.enterClassContext(Workload("spin", 0, os.fsdecode(ODD_NAME)))
        wait_for(lambda: "spin_outer" in names(cls.kheatd.json("top", "--for", "1s")), "the spinner's names")
        ahead = cls.kheatd.json("top", "--for", "2s")
        cls.range = ["--since", ahead["from"], "--until", ahead["to"]]
        cls.top = cls.kheatd.json("top", *cls.range)

    def pprof(self, *arguments):
        environment = {**os.environ, "HOME": str(self.tmp), "no_proxy": "127.0.0.1"}
        return run("go", "tool", "pprof", *arguments, env=environment).stdout

    def test_every_grouping_accounts_for_every_sample(self):
        for by in "function", "module", "process", "thread", "comm", "cgroup", "container", "pod", "cpu", "context":
            with self.subTest(by=by):
                self.assertAccounted(self.kheatd.json("top", "--by", by, *self.range))

    def test_tree_modules_and_folded_agree_with_top(self):
        tree = self.kheatd.json("tree", *self.range)
        self.assertEqual(sum(root["total"] for root in tree["rows"]), self.top["matched"])
        self.assertEqual(sum(count for _, count in self.kheatd.stacks(*self.range)), self.top["matched"])
        self.assertEqual(sum(each["charged"] for each in self.kheatd.json("modules", *self.range)["rows"]),
                         self.kheatd.json("top", "--kernel", *self.range)["matched"])
        callers = self.kheatd.json("tree", "--callers", "spin_leaf", *self.range)["rows"][0]
        self.assertEqual(callers["total"], row(self.top, "spin_leaf")["total"])
        self.assertEqual(callers["children"][0]["name"], "spin_outer")

    def test_subsystems_and_calls_add_up_to_kernel_time_and_their_filters_select_them(self):
        kernel = self.kheatd.json("modules", *self.range)["kernel"]
        for by in "subsystem", "syscall":
            rows = self.kheatd.json("top", "--by", by, *self.range)["rows"]
            self.assertEqual(sum(each["self"] for each in rows), kernel)
            chosen = [f"--{by}", rows[0]["name"], *self.range]
            self.assertEqual(self.kheatd.json("modules", *chosen)["kernel"], rows[0]["self"])
            self.assertEqual({stack[0] for stack, _ in self.kheatd.stacks("--by", by, *chosen)}, {rows[0]["name"]})
        self.assertEqual(rows[0]["name"], "read")
        self.assertIn("memory, network", self.kheatd.kheat("tree", "--subsystem", "mm", status=2).stderr)

    def test_a_function_filter_selects_its_total_also_for_a_recording(self):
        self.kheatd.kheat("record", "--function", "vfs_rea[d]", "-o", self.tmp / "reads.kheat", *self.range)
        recorded = json.loads(kheat("--file", self.tmp / "reads.kheat", "top", "--json").stdout)
        live = self.kheatd.json("top", "--function", "vfs_read", *self.range)
        self.assertEqual({recorded["matched"], live["matched"]}, {row(self.top, "vfs_read")["total"]})

    def test_filters_choose_rows_and_leave_the_totals_alone(self):
        chosen = self.kheatd.json("top", "--by", "process", "--pid", self.syscalls.pid, *self.range)
        self.assertEqual({each["pid"] for each in chosen["rows"]}, {self.syscalls.pid})
        self.assertEqual(chosen["samples"], self.top["samples"])

    def test_tables_fit_80_columns_and_keep_names_as_text(self):
        for command in ["top", "--by", "thread"], ["modules"]:
            table = self.kheatd.kheat(*command, *self.range).stdout
            self.assertLessEqual(max(map(len, table.splitlines())), 80, table)
            self.assertNotIn("\x1b", table)
        self.assertIn(r'a;b\x0a"\x1b[2J\xc3', self.kheatd.kheat("top", "--by", "thread", *self.range).stdout)
        self.assertIn(r'a:b\x0a"\x1b[2J\xc3', {stack[0] for stack, _ in self.kheatd.stacks(*self.range)})

    def test_a_table_of_user_code_has_no_caveat_about_the_kernel(self):
        self.assertNotIn("No PMU", self.kheatd.kheat("top", "--user", *self.range).stdout)
        self.assertEqual("\nNo PMU" in self.kheatd.kheat("top", "--kernel", *self.range).stdout,
                         self.top["event"] == "cpu-clock")

    def test_diff_names_the_host_and_kernel_of_both_sides(self):
        here = os.uname()
        sides = ["diff", "--before", ROOT / "tests/fixtures/formats/1/tiers.kheat",
                 "--after", f"{self.top['from']}..{self.top['to']}"]
        self.assertRegex(self.kheatd.kheat(*sides).stdout,
                         rf"^Before: fixture, .*\n.*\nAfter:  {re.escape(f'{here.nodename}, Linux {here.release}')}\n")
        diff = self.kheatd.json("diff", "--before", sides[-1], "--after", sides[-1])
        for side in "before", "after":
            self.assertEqual((diff[side]["host"], diff[side]["kernel_release"]), (here.nodename, here.release))

    def test_go_reads_pprof_with_the_same_counts_as_top(self):
        profile = self.tmp / "cpu.pprof"
        self.kheatd.kheat("export", "-o", profile, *self.range)
        counts = pprof_top(self.pprof("-top", "-sample_index=samples", "-nodefraction=0",
                                      "-nodecount=100000", profile))
        self.assertEqual(sum(flat for flat, _ in counts.values()), self.top["matched"])
        for name in "spin_leaf", "spin_outer", "vfs_read":
            self.assertEqual(counts[name], (row(self.top, name)["self"], row(self.top, name)["total"]))

        raw = self.pprof("-raw", profile)
        for label in r"module:\[vmlinux\]", r"context:\[syscall\]", r"process:\[syscalls\]", r"syscall:\[read\]":
            self.assertRegex(raw, label)
        self.assertRegex(raw, r"cgroup:\[/")
        self.assertRegex(raw, r"/syscalls [0-9a-f]{40} \[FN\]")
        self.assertNotIn("0xffff", raw)

    def test_go_fetches_a_profile_over_http(self):
        address = f"{http_url(self.kheatd)}/debug/pprof/profile"
        counts = pprof_top(self.pprof("-top", "-sample_index=samples", f"{address}?seconds=1"))
        self.assertGreater(counts["spin_leaf"][0], 0)
        self.assertEqual(fetch(f"{address}?seconds=999")[0], 400)

    def test_pprof_on_standard_output_is_the_file_alone(self):
        done = self.kheatd.kheat("export", "--format", "pprof", *self.range, text=False)
        self.assertIn(b"spin_leaf", gzip.decompress(done.stdout))

    def test_follow_streams_disjoint_windows_and_ends_quietly(self):
        follower = self.spawn(KHEAT, "modules", "--follow", "--json", stdout=subprocess.PIPE,
                              env={"KHEAT_SOCKET": str(self.kheatd.socket)})
        first, second = (json.loads(follower.popen.stdout.readline()) for _ in range(2))
        self.assertEqual(first["to"], second["from"])
        follower.popen.stdout.close()
        self.assertEqual(follower.wait(), 0)
        self.assertEqual(follower.log(), "")

    def test_a_file_that_cannot_be_written_is_refused_before_sampling(self):
        done = self.kheatd.kheat("export", "--for", "1h", "-o", self.tmp / "no/such.html", status=1)
        self.assertIn("no such file or directory", done.stderr)
        done = self.kheatd.kheat("export", "--for", "1h", "-o", self.tmp / "flame.png", status=2)
        self.assertIn(".svg", done.stderr)

    def test_status_measures_what_its_json_says(self):
        status = self.kheatd.json("status")
        self.assertGreater(status["busy_cores"], 0)
        self.assertGreater(status["resolution_seconds"], 0)


class Recorded(TestCase):
    HOT = ROOT / "tests/fixtures/views/hot.kheat"
    TIERS = ROOT / "tests/fixtures/formats/1/tiers.kheat"

    def test_an_export_warns_of_a_loss_on_standard_error(self):
        for form in "folded", "pprof":
            done = kheat("--file", self.TIERS, "export", "--format", form, text=False)
            self.assertRegex(done.stderr, rb"^warning: .* of this range has no data")
            self.assertNotIn(b"warning", done.stdout)

    def test_overloads_are_marked_and_a_huge_name_does_not_widen_a_pipe(self):
        program = build(self.tmp / "overloads", "overloads.cpp", compiler="g++")
        path = self.tmp / "overloads.kheat"
        daemon = self.daemon("--frequency", 499)
        self.spawn(program)
        its_second = ["--for", "1s", "--comm", "overloads"]
        wait_for(lambda: "work" in names(daemon.json("top", *its_second)), "its names")
        daemon.kheat("record", *its_second, "-o", path)

        top = json.loads(kheat("--file", path, "top", "--json").stdout)
        self.assertEqual(row(top, "work")["symbols"], 2)
        self.assertNotIn("symbols", row(top, "main"))
        self.assertGreater(max(map(len, names(top))), 500)
        self.assertIn("work (2 symbols)", kheat("--file", path, "top").stdout)
        self.assertIn("Version 2 of 2", kheat("--file", path, "annotate", "work").stdout)
        for command in ["--file", path, "top"], ["--file", path, "tree"], ["diff", "--before", path, "--after", path]:
            table = kheat(*command).stdout
            self.assertIn("::run", table)
            self.assertLessEqual(max(map(len, table.splitlines())), 140, table)


class Standalone(TestCase):
    def test_command_is_sampled_from_its_start_and_its_output_kept_apart(self):
        done = kheat("--standalone", "--frequency", 999, "export", "--", "sh", "-c",
                     'echo hello; exec "$0" 0.3', KHEAT.parents[1] / "workloads/spin",
                     env={**os.environ, "TMPDIR": str(self.tmp)})
        self.assertIn("hello", done.stderr)
        self.assertTrue(any("spin_leaf" in stack for stack, _ in folded_stacks(done.stdout)))
        self.assertEqual(list(self.tmp.iterdir()), [])

    def test_ctrl_c_answers_with_what_there_is_and_stops_the_command(self):
        client = self.spawn(KHEAT, "--standalone", "top", "--", "sh", "-c", "echo pid $$; exec sleep 600")
        client.wait_for_log("pid ")
        self.assertEqual(client.stop(signal.SIGINT), 0)
        self.assertIn("none lost", client.log())
        self.assertFalse(os.path.exists(f"/proc/{re.search(r'pid ([0-9]+)', client.log())[1]}"))

    def test_private_daemon_dies_with_a_killed_client(self):
        spinner = self.workload("spin")
        client = self.spawn(KHEAT, "--standalone", "--pid", spinner.pid, "top", "--follow")
        client.wait_for_log("spin_leaf")
        daemon = run("pgrep", "-P", client.pid).stdout.strip()
        client.stop(signal.SIGKILL)
        wait_for(lambda: run("ps", "-o", "state=", daemon, status=None).stdout.strip() in ("", "Z"),
                 "the private daemon to end")

    def test_errors_of_the_private_daemon_and_the_command_reach_the_user(self):
        self.assertIn("not a kheat recording", kheat("top", "--file", __file__, status=1).stderr)
        self.assertIn("cannot run no-such", kheat("top", "--standalone", "--", "no-such", status=1).stderr)
        self.assertIn("false exited with status 1", kheat("top", "--standalone", "--", "false").stderr)


class Usage(TestCase):
    def test_every_command_has_help_with_an_example_in_80_columns(self):
        listing = kheat("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
        commands = re.findall(r"^  (\S+(?: \S+)?)(?:  |$)", listing, re.M)
        self.assertLessEqual({"top", "modules", "tree", "events", "export"}, set(commands))
        for command in commands:
            with self.subTest(command):
                text = kheat(*command.split(), "--help").stdout
                self.assertRegex(text, r"Examples:\n  .*kheat ")
                self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_wrong_usage_is_status_2_with_a_suggestion(self):
        self.assertIn("kheat modules?", kheat("moduls", status=2).stderr)
        self.assertIn("--since?", kheat("top", "--sinse", "1m", status=2).stderr)

    def test_no_daemon_and_no_permission_each_say_what_to_do(self):
        path = self.tmp / "socket"
        self.assertIn("systemctl start kheatd", kheat("top", "--socket", path, status=1).stderr)
        with socket.socket(socket.AF_UNIX) as listener, open(KHEAT, "rb") as program:
            listener.bind(str(path))
            listener.listen()
            # By descriptor, since the build may be where only its owner can look.
            done = run(f"/proc/self/fd/{program.fileno()}", "top", "--socket", path, status=1,
                       user=65534, pass_fds=[program.fileno()])
        self.assertIn("usermod -aG kheat", done.stderr)
        self.assertEqual(done.stdout, "")
