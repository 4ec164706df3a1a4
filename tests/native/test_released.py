"""Every release opens what the earlier ones wrote, and answers as they did. Keys may be added."""

from collections import Counter

from support import TestCase, kheat
from support.released import (FIXTURES, differences, opened_history, parsed, read_answers,
                              rolled_up_history)

RELEASE = FIXTURES / "0.1.0"


def apart_from_ksoftirqd(answer):
    """Its two rows become one, which moves the others, so they are found by name."""
    for rows in answer.keys() & {"rows", "processes"}:
        answer[rows] = {f"{row['name']} {row.get('pid')} {row.get('tid')}": row
                        for row in answer[rows] if not row["name"].startswith("ksoftirqd/")}
    answer.pop("omitted", None)


def with_interrupted_samples_added_in(answer):
    samples = Counter()
    for row in answer["rows"]:
        samples[row["cgroup"]] += row["self"]
    answer["rows"] = dict(samples)


# The questions whose released answers were wrong, and what is still compared of them. The softirqs
# that ksoftirqd runs are its own work, and were counted as interrupting it.
CORRECTED = {
    "top --by process": apart_from_ksoftirqd,
    "top --by thread": apart_from_ksoftirqd,
    "top --by cgroup": with_interrupted_samples_added_in,
    "modules timer_burn": apart_from_ksoftirqd,
    "diff --by process": apart_from_ksoftirqd,
}


class Released(TestCase):
    def assertAnswersAsPinned(self, source, ask):
        answers = read_answers(RELEASE)[source]
        self.assertGreater(len(answers), 5)
        for arguments, pinned in answers:
            with self.subTest(" ".join(arguments)):
                found = parsed(arguments, ask(*arguments).stdout)
                for question, narrow in CORRECTED.items():
                    if " ".join(arguments).startswith(question):
                        narrow(pinned)
                        narrow(found)
                self.assertEqual(list(differences(pinned, found))[:8], [])

    def test_recording_gives_the_same_answers(self):
        self.assertAnswersAsPinned("recording", lambda *words: kheat("--file", RELEASE / "scene.kheat", *words))

    def test_history_and_alerts_give_the_same_answers(self):
        with opened_history(RELEASE) as daemon:
            self.assertAnswersAsPinned("history", daemon.kheat)

    def test_rolled_up_history_gives_the_same_answers(self):
        with rolled_up_history(RELEASE) as daemon:
            self.assertAnswersAsPinned("rolled up", daemon.kheat)
