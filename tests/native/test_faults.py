"""Each fault shows, and the daemon recovers from it. `./dev test threads` runs these under TSan."""

import contextlib
import json
import os
import resource
import select
import signal
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from support import KHEAT, Daemon, TestCase, Workload, names, usage, wait_for


def field(number, value):
    """One protobuf field. Numbers and lengths here all fit in a byte."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def frame(envelope):
    return struct.pack(">I", len(envelope)) + envelope


def request(call, kind, body=b""):
    return frame(field(1, call) + field(3, field(1, b"kheat.v1." + kind) + field(2, body)))


HELLO = frame(field(2, field(1, 1)))
FOLLOW = field(1, field(5, 1))


def cpu_seconds(pid):
    with open(f"/proc/{pid}/schedstat") as numbers:
        return int(numbers.read().split()[0]) / 1e9


def read_until(connection, text):
    """Everything up to the text, or to the end of the stream."""
    connection.settimeout(30)
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while text not in received and (more := connection.recv(1 << 16)):
            received += more
    return received


class Faults(TestCase):
    @classmethod
    def setUpClass(cls):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        cls.spinner = cls.enterClassContext(Workload("spin"))
        cls.kheatd = cls.enterClassContext(Daemon())

    def assert_works(self, function="spin_leaf"):
        def names_it():
            top = self.kheatd.json("top", "--for", "1s")
            self.assertAccounted(top)
            return function in names(top)
        self.kheatd.wait_until(names_it, f"{function} to be named")

    def connect(self, sending=b""):
        connection = self.enterContext(self.kheatd.connect())
        if sending:
            connection.sendall(sending)
        return connection

    def test_500_clients_at_once_are_all_answered(self):
        clients = [self.connect(HELLO + request(1, b"StatusRequest")) for _ in range(500)]
        for client in clients:
            self.assertIn(b"socket.clients", read_until(client, b"socket.clients"))
        self.assertGreater(self.kheatd.counter("socket.clients"), 500)
        self.doCleanups()
        wait_for(lambda: self.kheatd.counter("socket.clients") == 1, "the clients to be forgotten")

    def test_clients_that_never_read_delay_nobody(self):
        calls = b"".join(request(call, b"TreeRequest", FOLLOW) for call in range(1, 5))
        flood = b"".join(request(call, b"StatusRequest") for call in range(5, 100))
        for _ in range(20):
            self.connect(HELLO + calls + flood)
        self.assert_works()
        self.assertEqual(self.kheatd.json("top", "--for", "1s")["gaps"], [])

    def test_oversized_and_garbled_messages_are_refused(self):
        dropped = self.kheatd.counter("socket.clients_dropped")
        messages = [b"\xff\xff\xff\xff", struct.pack(">I", (4 << 20) + 1), frame(b"\xff" * 64),
                    b"GET / HTTP/1.1\r\n\r\n"]
        for message in messages:
            read_until(self.connect(HELLO + message), b"the end of the stream")
        self.assertEqual(self.kheatd.counter("socket.clients_dropped"), dropped + len(messages))

    def test_concurrent_queries_and_reloads_agree_with_each_other(self):
        self.assert_works()
        until = self.kheatd.json("top")["to"]
        follower = self.spawn(KHEAT, "top", "--socket", self.kheatd.socket, "--follow", "--json",
                              stdout=subprocess.PIPE)

        def ask(view):
            self.kheatd.send_signal(signal.SIGHUP)
            return self.kheatd.json(view, "--until", until)["samples"]

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(len(set(pool.map(ask, ["top", "modules", "tree"] * 8))), 1)
        self.assertTrue(select.select([follower.popen.stdout], [], [], 30)[0], "no line came")
        self.assertAccounted(json.loads(follower.popen.stdout.readline()))

    def test_stopped_daemon_accounts_for_the_time_that_it_missed(self):
        since = self.kheatd.catch_up()
        self.kheatd.send_signal(signal.SIGSTOP)
        ran = cpu_seconds(self.spinner.pid)
        time.sleep(3)
        ran = cpu_seconds(self.spinner.pid) - ran
        until = f"@{time.time():.3f}"
        self.kheatd.send_signal(signal.SIGCONT)
        self.assert_works()
        top = self.kheatd.json("top", "--since", since, "--until", until, "--pid", self.spinner.pid)
        # The kernel goes on filling the tables, so the time is covered. A sample for which they had
        # no room is counted as lost.
        self.assertEqual(top["gaps"], [])
        self.assertGreaterEqual(top["covered_seconds"], 2.9)
        self.assertGreater(top["matched"] + top["lost"], ran * top["frequency"] / 2 - 5)
        self.assertLess(top["matched_cores"], 1.1)

    def test_killed_child_is_replaced(self):
        self.workload("many_paths", 0.01)
        for child in wait_for(lambda: usage.children(self.kheatd.pid), "the child"):
            os.kill(child, signal.SIGKILL)
        self.workload("mixed", 1)
        self.assert_works("compare_keys")

    def test_exhausted_descriptors_are_explained_and_survived(self):
        limits = resource.prlimit(self.kheatd.pid, resource.RLIMIT_NOFILE)

        def refused_with_the_cause():
            """Not always at once: the daemon's other threads open and close descriptors meanwhile."""
            in_use = list(map(int, os.listdir(f"/proc/{self.kheatd.pid}/fd")))
            limit = max(in_use) + 2
            resource.prlimit(self.kheatd.pid, resource.RLIMIT_NOFILE, (limit, limits[1]))
            # These send nothing, since the daemon may have refused them already.
            for _ in range(limit - len(in_use) + 4):
                last = self.connect()
            if not select.select([last], [], [], 2)[0]:
                return False
            self.assertIn(b"too many open files", read_until(last, b"the end of the stream"))
            top = self.kheatd.kheat("top", status=None)
            return top.returncode == 1 and "too many open files" in top.stderr

        try:
            wait_for(refused_with_the_cause, "a client to be refused")
            self.workload("syscalls")
            time.sleep(2)
        finally:
            resource.prlimit(self.kheatd.pid, resource.RLIMIT_NOFILE, limits)
        self.assertGreater(self.kheatd.counter("socket.out_of_descriptors"), 0)
        self.assert_works("main")
