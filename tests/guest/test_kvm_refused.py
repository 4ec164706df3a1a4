"""Where kheat does not trace KVM, the command and status say why."""

from support import TestCase

ARCHITECTURES = ["arm64"]
REASON = "KVM on x86-64 only"


class Refused(TestCase):
    def test_command_and_status_give_the_reason(self):
        daemon = self.daemon("--frequency", 11)
        feature = daemon.feature("trace_kvm")
        self.assertFalse(feature["on"])
        self.assertIn(REASON, feature["reason"])
        refusal = daemon.kheat("kvm", "--for", "1s", status=1).stderr
        self.assertIn(REASON, refusal)
        self.assertIn("kheat top", refusal)

    def test_always_on_is_a_problem_and_spares_the_other_traces(self):
        daemon = self.daemon("--frequency", 11, config='[trace]\nalways = ["kvm", "irq"]')
        self.assertIn(REASON, str(daemon.json("status", status=None)["problems"]))
        self.assertEqual(daemon.counter("trace.irq.attached"), 1)
