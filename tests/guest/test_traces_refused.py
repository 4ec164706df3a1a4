"""An arm64 kernel before 5.18 cannot run the tracers. They turn off alone, with the reason."""

from support import TestCase

ARCHITECTURES = ["arm64"]
KERNELS = ["5.10"]


class TracesRefused(TestCase):
    def test_status_and_the_question_say_why_and_sampling_goes_on(self):
        daemon = self.daemon(cpu=0)
        for trace in "trace_latency", "trace_irq":
            feature = daemon.feature(trace)
            self.assertFalse(feature["on"])
            self.assertIn("Linux 5.18", feature["fix"])
        self.assertIn("no atomic add", daemon.kheat("latency", "--for", "1s", status=1).stderr)
        self.assertGreater(daemon.json("top", "--for", "1s")["samples"], 0)
