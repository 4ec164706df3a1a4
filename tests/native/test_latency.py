"""Waits on this kernel, and the ways in which they leave the daemon."""

import json
import re

from support import KHEAT, WORKLOADS, TestCase, folded_stacks, kheat, row, run, wait_for
from support.alerting import fetch, http_url
from support.terminal import Terminal

WAITS = WORKLOADS / "waits"


def waiter(answer, cause):
    return row(answer, "waits", cause=cause)


class Latency(TestCase):
    def test_a_command_is_traced_from_its_start(self):
        done = kheat("--standalone", "latency", "--json", "--by", "process", "--", WAITS, "tcp", 4, 250)
        network = waiter(json.loads(done.stdout), "network")
        self.assertEqual(network["count"], 4)
        self.assertAlmostEqual(network["total_ms"], float(done.stderr), delta=50)

    def test_other_processes_stay_nameless(self):
        reader = self.spawn("cat", stdin=-1)
        daemon = self.daemon(pid=reader.pid, config='[trace]\nalways = ["latency"]')
        daemon.catch_up()
        reader.popen.stdin.write(b"a line\n")
        reader.popen.stdin.flush()
        daemon.catch_up()
        answer = daemon.json("latency", "--by", "process", "--all")
        self.assertEqual({each["pid"] for each in answer["rows"]}, {reader.pid})
        self.assertEqual(row(answer, cause="pipe")["wakers"], [{"name": "[outside]", "count": 1}])
        self.assertEqual([(each["pid"], each["cause"]) for each in answer["blocked"]],
                         [(reader.pid, "pipe")])

    def test_a_wait_under_the_threshold_is_counted_without_a_stack(self):
        answer = self.daemon().json("latency", "--by", "thread", "--threshold", "10s", "--",
                                    WAITS, "pipe", 5, 20)
        brief = waiter(answer, "brief waits")
        self.assertGreaterEqual(brief["count"], 4)
        self.assertEqual(brief["stacks"], [])
        self.assertIn("--threshold", row({"rows": answer["bounds"]}, "wait_threshold")["notice"])

    def test_threads_that_outgrow_the_table_get_a_larger_one(self):
        crowd = self.workload("waits", "crowd", 9000, stdin=-1)
        daemon = self.daemon(pid=crowd.pid, config='[trace]\nalways = ["latency"]')
        crowd.popen.stdin.write(b"\n")
        crowd.popen.stdin.flush()
        crowd.wait_for_log("ready")

        def all_are_traced():
            answer = daemon.json("latency", "--for", "1s", "--all", "--limit", 1)
            return answer["tracing"]["lost"] == 0 and answer["blocked_omitted"] >= 9000
        wait_for(all_are_traced, "room for every thread")

    def test_events_of_a_process_tree_have_only_its_own_bpf_loads(self):
        tree = self.spawn("sh", "-c", f"read go; {WORKLOADS}/bpf_churn 0 0 2; echo done", stdin=-1)
        daemon = self.daemon(pid=tree.pid)
        run(WORKLOADS / "bpf_churn", 3, 0, 0)
        daemon.kheat("latency", "--for", "100ms")
        tree.popen.stdin.close()
        tree.wait_for_log("done")

        def events_of(kind):
            return [each for each in daemon.json("events")["rows"]
                    if each["kind"] == kind and each["module_kind"] != "module"]

        def names_of(kind):
            return sorted(each["name"] for each in events_of(kind))
        wait_for(lambda: names_of("unload").count("passing") == 2, "the unloads")
        self.assertEqual(names_of("load").count("passing"), 2)
        self.assertLessEqual(set(names_of("unload")), set(names_of("load")))
        # libbpf loads programs of its own, to see what the kernel can do.
        loaders = {each["details"]["loaded_by"].split()[-1] for each in events_of("load")}
        self.assertEqual(len(loaders), 1, loaders)

    def test_waits_reach_history_and_exports(self):
        config = '[trace]\nalways = ["latency"]'
        daemon = self.daemon(config=config, state_dir=self.tmp / "state")
        truth = float(daemon.kheat("top", "--", WAITS, "pipe", 2, 600).stderr.split()[0])
        daemon.stop()

        daemon = self.daemon(state_dir=self.tmp / "state")
        past = ["--since", "5m", "--comm", "waits"]
        pipe = row(daemon.json("latency", *past), cause="pipe")
        self.assertAlmostEqual(pipe["total_ms"], truth, delta=0.05 * truth)
        folded = folded_stacks(daemon.kheat("export", "--off-cpu", *past).stdout)
        blocked = [(";".join(stack), time) for stack, time in folded if "for a CPU" not in stack[-1]]
        microseconds = sum(time for stack, time in blocked if "pipe" in stack)
        self.assertAlmostEqual(microseconds / 1000, pipe["total_ms"], delta=0.02 * truth)
        self.assertTrue(any(re.search("be_fed;.*pipe", stack) for stack, _ in blocked))
        self.assertIn("pipe_read", daemon.kheat("export", "--off-cpu", "--format=html", *past).stdout)
        self.assertIn("Why threads waited", daemon.kheat("export", "--format=html", *past).stdout)

    def test_the_waits_tab_traces_and_feeds_the_metrics(self):
        reader = self.workload("waits", "pipe", 100_000, 20)
        daemon = self.daemon(pid=reader.pid, config="[http]\nlisten = 0\n")
        terminal = self.enterContext(Terminal())
        terminal.start(KHEAT, "--socket", daemon.socket, "top")
        terminal.wait_for("Waits")
        terminal.press("8")
        terminal.wait_for("pipe", "feeder", "Traced for")
        terminal.press("Home", "Enter")
        terminal.wait_for("be_fed")

        metrics = f"{http_url(daemon)}/metrics"
        wait_for(lambda: 'kheat_waits_total{kind="blocked",cause="pipe"}' in fetch(metrics)[1])
        run("promtool", "check", "metrics", input=fetch(metrics)[1])

    def test_top_shows_the_waits_of_a_command_from_its_start(self):
        done = kheat("--standalone", "top", "--off-cpu", "--json", "--", WAITS, "tcp", 4, 250)
        answer = json.loads(done.stdout)
        self.assertEqual((answer["measure"], answer["unit"]), ("waits", "nanoseconds"))
        milliseconds = row(answer, "be_fed")["total_cores"] * answer["covered_seconds"] * 1000
        self.assertAlmostEqual(milliseconds, float(done.stderr), delta=50)

    def test_every_view_takes_waits_while_it_asks_and_afterwards(self):
        reader = self.workload("waits", "pipe", 100_000, 20)
        daemon = self.daemon(pid=reader.pid)
        daemon.catch_up()
        self.assertIn("waits were not traced", daemon.kheat("top", "--off-cpu", "--since", "1m", status=1).stderr)

        tree = daemon.kheat("tree", "--measure", "Waits", "--callees", "be_fed", "--for", "3s").stdout
        self.assertRegex(tree, r"(?s)100% = one thread's time.*pipe_read.*\d+ waits, none lost")
        wait_for(lambda: daemon.counter("trace.latency.attached") == 0)
        daemon.catch_up()

        past = ["--since", "1m"]
        traced = daemon.json("latency", *past)
        top = daemon.json("top", "--off-cpu", "--by", "thread", *past)
        self.assertAlmostEqual(top["matched_cores"] * top["covered_seconds"] * 1000,
                               traced["blocked_ms"] + traced["run_queue_ms"], delta=1)
        diff = daemon.json("diff", "--off-cpu", "--by", "thread", "--before", "1m", "--after", "1m")
        self.assertGreater(row(diff, "waits")["after_cores"], 0.8)
        self.assertGreater(row(daemon.json("modules", "--off-cpu", *past), "vmlinux")["charged_cores"], 0.8)

    def test_a_comparison_of_the_time_to_come_traces_it(self):
        daemon = self.daemon(pid=self.workload("waits", "pipe", 100_000, 20).pid)
        diff = daemon.json("diff", "--off-cpu", "--by", "thread", "--before", "now+2s",
                           "--after", "now+3s")
        self.assertGreater(min(row(diff, "waits")[side] for side in ("before_cores", "after_cores")), 0.5)

    def test_a_wrong_request_is_refused_before_the_wait(self):
        daemon = self.daemon()
        for wrong in (["latency", "--by", "cpu"], ["latency", "--irq", "--comm", "x"],
                      ["top", "--off-cpu", "--by", "context"], ["tree", "--measure", "wait"], ["top", "--all"],
                      ["kvm", "--module", "x"], ["latency", "--threshold", "1h"]):
            self.assertIn("error:", daemon.kheat(*wrong, "--for", "1h", status=2).stderr)
        self.assertEqual(daemon.counter("trace.latency.attached"), 0)
