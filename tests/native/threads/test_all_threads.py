"""Keeps all of kheatd's threads busy at once, for ThreadSanitizer: `./dev test threads`.

The sanitizer finds a race only between accesses that both happen, so each activity goes on until
all have had their turns.
"""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from support import KHEAT, KHEATD, ROOT, WORKLOADS, TestCase, run
from support.alerting import Webhook, command_sink, fetch, http_url, webhook_sink
from support.otlp import OtlpReceiver, otlp_push
from support.web import Web

TURNS = 3
# Seconds. The sanitized build is some 30 times slower than the usual one.
SLOW = 300

CONFIG = """
[sampling]
frequency = "auto"
[http]
listen = 0
pprof = true
[[alert]]
name = "hot"
module = "bpf:hot_*"
above = "1%"
for = "1s"
"""

# What each second reload adds, and the next takes away.
MORE = """
[[alert]]
name = "faults"
event = "page-faults"
above = "1/s"
for = "1s"
[trace]
events = ["context-switches"]
"""


class AllThreads(TestCase):
    time_limit = 1800

    def keep_doing(self, activities):
        """Repeats each in a thread of its own, until all have had their turns or one has failed."""
        turns, failed = dict.fromkeys(activities, 0), threading.Event()

        def repeat(activity):
            try:
                while min(turns.values()) < TURNS and not failed.is_set():
                    activity()
                    turns[activity] += 1
            except BaseException:
                failed.set()
                raise

        with ThreadPoolExecutor(len(activities)) as pool:
            list(pool.map(repeat, activities))

    def test_queries_traces_alerts_pushes_and_reloads_share_nothing_unguarded(self):
        hook, receiver, second_receiver = map(self.enterContext, (Webhook(), OtlpReceiver(), OtlpReceiver()))
        config = CONFIG + webhook_sink(hook.url) + command_sink("true") + otlp_push(receiver.url)
        configs = itertools.cycle([config + MORE + otlp_push(second_receiver.url) + command_sink("cat"), config])
        statuses = itertools.cycle([503, 200])
        # Only the workloads are recorded. The test's own clients would bring much to name.
        loads = self.spawn("sh", "-c", f"""kill -STOP $$; sleep 1000 & {WORKLOADS}/bpf_turns 1 0 hot &
            while :; do python3 -S {ROOT}/tests/fixtures/runtimes/python/turns.py 1 3 1; done""")
        daemon = self.daemon(config=config, pid=loads.pid)
        loads.send_signal(signal.SIGCONT)
        self.spawn(KHEAT, "modules", "--socket", daemon.socket, "--follow", "--json")
        web = self.enterContext(Web("--socket", daemon.socket))
        http = http_url(daemon)
        daemon.wait_until(lambda: hook.posts and receiver.samples, "an alert and a profile", timeout=SLOW)

        def asking(*commands):
            def ask():
                for command in commands:
                    daemon.kheat(*command.split(), timeout=SLOW)
                daemon.kheat("top", "--for", "1s", timeout=SLOW)
            return ask

        def fetching(*urls):
            def get():
                for url in urls:
                    self.assertEqual(fetch(url, timeout=SLOW)[0], 200, url)
                daemon.kheat("top", "--for", "1s", timeout=SLOW)
            return get

        def reload():
            receiver.status = hook.status = next(statuses)
            daemon.config.write_text(next(configs))
            run(KHEATD, "--reload", daemon.pid, timeout=SLOW)
            daemon.kheat("top", "--for", "3s", timeout=SLOW)

        self.keep_doing([
            asking("status", "alerts", "events", "top", "modules"),
            asking("tree --since 10m", "why --since 10m", "top --inline --since 10m", "export --format folded"),
            asking("top --off-cpu --all --for 2s", "locks --for 1s"),
            asking("top -e page-faults --for 1s", "top -e syscalls:sys_enter_openat --for 1s"),
            asking(f"record --for 1s -o {self.tmp}/part.kheat"),
            fetching(f"{http}/metrics", f"{http}/debug/pprof/profile?seconds=1"),
            *(fetching(f"http://127.0.0.1:{web.port}/{part}?last=600000&token={web.token}")
              for part in ("timeline", "profile")),
            reload])
        self.assertRegex(";".join(frame for stack, _ in daemon.stacks("--since", "10m") for frame in stack), r"py_\d \(")
