"""frequency = "auto", as one process tree sees it."""

import signal
import time

from support import TestCase, usage

AUTO = '[sampling]\nfrequency = "auto"\n'
# Far above what one spinner can take.
RULE = '[[alert]]\nname = "never"\nabove = "900%"\n'


def wait_for_level(daemon, level):
    def status():
        answer = daemon.json("status")
        return answer.get("auto_rate", {}).get("level") == level and answer
    # Any BPF program that is loaded on this machine holds the full rate for a while.
    return daemon.wait_until(status, f"the {level} rate", timeout=90, interval=0.3)


class AutoRate(TestCase):
    def test_time_is_right_across_changes_and_a_reload_fixes_the_rate(self):
        spinner = self.workload("spin")
        daemon = self.daemon(pid=spinner.pid, config=AUTO + RULE)
        since, began, ran = daemon.catch_up(), time.monotonic(), usage.cpu_seconds(spinner.pid)
        calm_since = wait_for_level(daemon, "calm")["to"]
        self.assertIn("19 Hz now", daemon.kheat("status").stdout)
        daemon.wait_until(lambda: daemon.json("top", "--since", calm_since)["samples"] > 30, "calm samples",
                          interval=0.5)

        watched = daemon.json("top", "--for", "1s")
        ran = (usage.cpu_seconds(spinner.pid) - ran) / (time.monotonic() - began)
        self.assertEqual((watched["highest_frequency"], watched["frequency"]), (99, 99))
        whole = ["--since", since, "--until", watched["to"]]
        top = daemon.json("top", *whole)
        self.assertLessEqual(top["lowest_frequency"], 19)
        self.assertAlmostEqual(top["busy_cores"], ran, delta=0.2)
        self.assertAlmostEqual(sum(count for _, count in daemon.stacks(*whole)),
                               99 * top["busy_cores"] * top["covered_seconds"], delta=1)
        self.assertRegex(daemon.kheat("top", *whole).stdout, r"samples at \d+ to 99 Hz, none lost")
        self.assertGreater(daemon.json("status")["cost"]["bpf_seconds"], 0)
        self.assertEqual([each for each in daemon.json("events")["rows"] if "Hz" in each["name"]], [])

        daemon.config.write_text("[sampling]\nfrequency = 49\n" + RULE)
        daemon.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: "auto_rate" not in daemon.json("status"), "the fixed rate")
        fixed = daemon.json("top", "--for", "1s")
        self.assertEqual(fixed["frequency"], 49)
        self.assertNotIn("lowest_frequency", fixed)
