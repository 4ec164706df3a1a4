"""Who a sample ran for: its system call, a kernel thread's whole name, and the cgroup that a worker serves."""

import os
import re
import signal
from pathlib import Path

from support import ARCH, Daemon, TestCase, disks, names, row, run, wait_for
from support.machine import KERNEL


class Tasks(TestCase):
    @classmethod
    def setUpClass(cls):
        # A slow host can bring in the ring, whose samples have no work queue, client or number of a call.
        cls.kheatd = cls.enterClassContext(Daemon(config='[sampling]\nfrequency = 199\ndisable = ["ring_fallback"]', cpu=0))

    def setUp(self):
        self.start = self.kheatd.catch_up()

    def top(self, by, *filters):
        return self.kheatd.json("top", "--since", self.start, "--limit", 0, "--by", by, *filters)

    def test_system_calls_have_their_own_names_and_no_other(self):
        expected = {"read": "read", "getppid": "getppid", "unassigned": "syscall 1000"}
        if ARCH == "amd64":
            expected["int80"] = "getpid"
        callers = {call: self.workload("one_call", call, cpu=1) for call in [*expected, "doomed"]}
        for caller in callers.values():
            caller.wait_for_log("ready")
        self.start = self.kheatd.catch_up()
        doomed = callers.pop("doomed")
        doomed.stop(signal.SIGKILL)
        self.kheatd.catch_up()
        for call, caller in callers.items():
            def calls():
                return {each for each in names(self.top("syscall", "--pid", caller.pid)) if each[0] != "["}
            self.assertEqual(wait_for(calls, f"samples of {call}"), {expected[call]})
            caller.close()
        death = self.top("syscall", "--pid", doomed.pid, "--function", "do_exit", "--context", "syscall")
        self.assertEqual(names(death), ["[fatal signal]"])
        self.assertEqual(names(self.top("comm", "--comm", "one_call", "--context", "user")), ["one_call"])

    def test_kernel_threads_are_named_as_in_proc_and_match_their_short_names(self):
        burner = self.module("work_burn", cpu=1)
        worker = wait_for(lambda: self.top("thread", "--module", "work_burn", "--context", "kthread")["rows"], "work")[0]
        burner.unload()
        self.assertRegex(worker["name"], r"^kworker/1:\d+\+events_long$")
        self.assertEqual(worker["process"], worker["name"])
        self.assertIn(worker["name"], names(self.top("thread", "--comm", worker["name"].partition("+")[0])))

        waits = self.kheatd.json("top", "--off-cpu", "--all", "--for", "1s", "--limit", 0, "--by", "thread")
        seen = {each["tid"]: each["name"] for each in waits["rows"]}
        listed = {int(tid): Path(f"/proc/{tid}/comm").read_text()[:-1]
                  for tid in Path("/proc/2/task/2/children").read_text().split()}
        listed = {tid: name for tid, name in listed.items() if tid in seen and not re.match(r"kworker/u?\d", name)}
        # /proc adds the queue that a rescuer last served, and in Linux 6.1 still cuts a rescuer's name.
        for tid, name in listed.items():
            own = seen[tid].partition("+")[0]
            self.assertRegex(name, f"^({re.escape(own)}|{re.escape(own[:15])})([+-].+)?$")
        self.assertEqual(max(len(seen[tid]) for tid in listed) > 15, KERNEL >= (5, 17))

    def test_writeback_and_loop_workers_go_to_the_cgroup_that_wrote(self):
        self.module("loop")
        disks.account_io(self)
        expected = {}
        for cgroup in ("shop", "mail"):
            device = disks.loop_disk(self, cgroup)
            run("mkfs.ext4", "-q", "-O", "^has_journal", "-E", "nodiscard", device)
            disks.keep_writing(self, cgroup, device)
            number = os.stat(device).st_rdev
            expected[f"+flush-{os.major(number)}:{os.minor(number)} "] = {f"/{cgroup}"}
            if KERNEL >= (5, 14):
                expected[f"+{Path(device).name} "] = {f"/{cgroup}"}

        def clients():
            rows = [each for each in self.top("process")["rows"] if "on_behalf_of" in each]
            found = {queue: {each["on_behalf_of"] for each in rows if queue in each["name"]} for queue in expected}
            return all(found.values()) and found

        self.assertEqual(wait_for(clients, "work for each cgroup"), expected)
        self.assertEqual(row(self.top("cgroup"), "/shop (kernel threads)")["cgroup"], "/shop")
        workers = names(self.top("thread", "--cgroup", "mail", "--context", "kthread"))
        self.assertTrue(workers and all(name.endswith(" (for /mail)") for name in workers), workers)
