"""Software events, tracepoints and lock waits on this kernel, against perf stat."""

import json
import shutil
import signal

from support import KHEAT, WORKLOADS, Daemon, TestCase, folded_stacks, kheat, row, run, wait_for
from support.alerting import fetch, http_url
from support.events import counted_by_perf

OCCURS = WORKLOADS / "occurs"
GETPPID = "syscalls:sys_enter_getppid"


class Recorded(TestCase):
    """Three events at once, on a command that has each of them hot and then cold."""

    @classmethod
    def setUpClass(cls):
        daemon = cls.enterClassContext(Daemon())
        cls.file = daemon.folder / "events.kheat"
        wait_for(lambda: any("_start" in stack for stack, _ in daemon.stacks("--comm", "occurs", "--", OCCURS, "calls", 1e6)),
                 "the workload's unwind tables")
        script = f"{OCCURS} faults 200000; {OCCURS} calls 400 500; {OCCURS} naps 400"
        daemon.kheat("record", "-e", "faults,cs", "-e", GETPPID, "-o", cls.file, "--", "sh", "-c", script)

    def ask(self, *arguments):
        return json.loads(kheat("--file", self.file, "--json", "--comm", "occurs", *arguments).stdout)

    def test_a_rare_event_is_counted_exactly_with_whole_stacks(self):
        top = self.ask("top", "-e", GETPPID)
        self.assertEqual((top["measure"], top["matched"], top["sampled"]), (GETPPID, 400, False))
        self.assertEqual([row(top, name)["total_count"] for name in ("often", "seldom", "main")], [300, 100, 400])
        self.assertEqual(row(self.ask("top", "-e", GETPPID, "--by", "syscall"), "getppid")["self_count"], 400)
        self.assertFalse([each for each in top["rows"] if each["kind"] == "bpf" or "bpf_trace" in each["name"]])

    def test_a_hot_event_is_sampled_says_so_and_keeps_its_total(self):
        top = self.ask("top", "-e", "page-faults")
        self.assertTrue(top["sampled"])
        # The budget grows with the clock, so a workload that a busy host slows down is thinned less.
        self.assertLess(top["samples"], top["count"])
        faults = row(top, "fault")["self_count"]
        self.assertAlmostEqual(faults / counted_by_perf("page-faults", OCCURS, "faults", 200000), 1, delta=0.02)
        # The workload has a period of four, as a counter that skipped a fixed number would have.
        self.assertAlmostEqual(row(top, "often")["total_count"] / faults, 0.75, delta=0.1)
        self.assertRegex(kheat("--file", self.file, "top", "-e", "faults").stdout, r"Sampled: [\d,]+ samples stand for")

    def test_other_events_are_counted_beside_the_first(self):
        top = self.ask("top", "-e", f"cs,{GETPPID}", "--function", "nap")
        self.assertEqual([each["name"] for each in top["other_events"]], [GETPPID])
        self.assertGreaterEqual(row(top, "nap")["total_count"], 396)
        by_name = row(self.ask("top", "-e", f"cs,{GETPPID}", "--by", "comm"), "occurs")
        self.assertEqual(by_name["other_counts"], {GETPPID: 400})
        self.assertIn("only top and modules", kheat("--file", self.file, "tree", "-e", "cs,faults", status=2).stderr)

    def test_every_view_and_export_takes_an_event(self):
        self.assertEqual(self.ask("tree", "-e", GETPPID, "--callees", "seldom")["rows"][0]["total_count"], 100)
        self.assertEqual(row(self.ask("modules", "-e", GETPPID), "vmlinux")["charged_count"], 400)
        hottest = max(self.ask("annotate", "-e", "faults", "fault")["rows"], key=lambda each: each["samples"])
        self.assertRegex(hottest["instruction"], r"^(mov|strb)")
        folded = folded_stacks(kheat("--file", self.file, "export", "-e", GETPPID).stdout)
        self.assertEqual(sum(count for stack, count in folded if "often" in stack), 300)
        for name in "flame.svg", "report.html", "profile.pprof":
            done = kheat("--file", self.file, "export", "-e", GETPPID, "--comm", "occurs", "-o", self.tmp / name)
            self.assertIn("400 events", done.stderr)
        self.assertIn(f"75.00% of this graph: 300 {GETPPID}", (self.tmp / "flame.svg").read_text())

    def test_an_event_that_was_not_recorded_gets_those_that_were(self):
        self.assertIn("context-switches", kheat("--file", self.file, "top", "-e", "major-faults", status=1).stderr)
        listed = json.loads(kheat("--file", self.file, "events", "--list", "--json").stdout)
        self.assertLessEqual({"page-faults", "context-switches", GETPPID}, {each["name"] for each in listed["rows"]})


class Live(TestCase):
    def test_a_short_command_is_counted_from_its_first_instruction_to_its_last(self):
        command = OCCURS, "faults", 500
        top = json.loads(kheat("--standalone", "top", "--json", "-e", "faults,minor-faults", "--", *command).stdout)
        self.assertFalse(top["sampled"])
        self.assertEqual(row(top, "fault")["self_count"], 500)
        self.assertEqual(row(top, "fault")["other_counts"], {"minor-faults": 500})
        self.assertEqual(row(self.daemon().json("top", "-e", "faults", "--", *command), "fault")["self_count"], 500)

    def test_more_distinct_stacks_than_the_table_holds_are_thinned_and_none_is_lost(self):
        paths = self.workload("many_paths", 600)
        top = self.daemon(pid=paths.pid).json("top", "-e", "cpu-clock/period=50000/", "--for", "1s")
        self.assertEqual(top["lost"], 0)
        self.assertShare(row(top, "descend")["total_count"], top["count"], at_least=0.9)

    def test_a_name_that_the_host_lacks_gets_the_reason_and_the_nearest(self):
        daemon = self.daemon()
        for name, said in [("page-fault", "page-faults"), ("kfree_skb", "skb:kfree_skb"),
                           ("skb:kfree_skbs", "skb:kfree_skb"), ("sched:*", "does not name one event"),
                           ("cycles:ppp", "no modifier p"), ("../../x:y", "no such PMU"), ("faults,", "empty")]:
            with self.subTest(name):
                self.assertIn(said, daemon.kheat("top", "-e", name, "--for", "1h", status=2).stderr)
        self.assertIn('events = ["page-faults"]', daemon.kheat("top", "-e", "faults", "--since", "1m", status=1).stderr)
        listed = {each["name"]: each["kind"] for each in daemon.json("events", "--list")["rows"]}
        self.assertEqual((listed["page-faults"], listed["skb:kfree_skb"]), ("software", "tracepoint"))
        self.assertEqual(daemon.counter("trace.events.attached"), 0)

    def test_a_configured_event_has_a_past_metrics_and_alerts_and_others_need_root(self):
        daemon = self.daemon(config=f'''[http]\nlisten = 0
            [[alert]]\nname = "asks"\nevent = "{GETPPID}"\nmodule = "vmlinux"\nabove = "100/s"\nfor = "1s"''')
        self.workload("occurs", "calls", 1e9, 500)
        alert = wait_for(lambda: daemon.json("alerts")["rows"], "the alert")[0]
        self.assertEqual((alert["rule"], alert["measure"]), ("asks", GETPPID))
        _, metrics = fetch(http_url(daemon) + "/metrics")
        self.assertIn(f'kheat_events_total{{event="{GETPPID}",module="vmlinux"}}', metrics)

        daemon.socket.chmod(0o666)
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                  shutil.copy(KHEAT, daemon.folder), "--socket", daemon.socket, "top", "--json"]
        self.assertGreater(json.loads(run(*nobody, "-e", GETPPID).stdout)["count"], 100)
        self.assertIn("only root may", run(*nobody, "-e", "page-faults", status=1).stderr)

        daemon.config.write_text("")
        daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.counter("trace.events.attached") == 0, "the event to end")

    def test_threads_that_map_at_once_wait_for_mmap_lock(self):
        answer = self.daemon().json("locks", "--by", "lock", "--", OCCURS, "maps", 50000)
        waits = row(answer, lock="mmap_lock", kind="rwsem:W")
        self.assertGreater(waits["count"], 0)
        self.assertIn(waits["caller"], ("vm_mmap_pgoff", "__vm_munmap"))
        self.assertLessEqual({each["name"] for each in waits["holders"]}, {"occurs", "[readers]"})
