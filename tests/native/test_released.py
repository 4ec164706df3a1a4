"""Every release opens what the earlier ones wrote, and answers as they did. Keys may be added."""

import math

from support import TestCase, kheat
from support.released import FIXTURES, opened_history, parsed, read_answers, rolled_up_history

RELEASE = FIXTURES / "0.1.0"

# Advice for people, which may be reworded, and which depends on the machine that is asked.
PROSE = {"note", "fix"}


def differences(pinned, found, path=""):
    if isinstance(pinned, dict) and isinstance(found, dict):
        for key, value in pinned.items():
            if key not in found:
                yield f"{path}.{key} is missing"
            elif key not in PROSE:
                yield from differences(value, found[key], f"{path}.{key}")
    elif isinstance(pinned, list) and isinstance(found, list):
        if len(pinned) != len(found):
            yield f"{path} has {len(found)} entries, not {len(pinned)}"
        for index, pair in enumerate(zip(pinned, found)):
            yield from differences(*pair, f"{path}[{index}]")
    elif pinned != found and not (isinstance(pinned, float) and math.isclose(pinned, found)):
        yield f"{path} is {found!r:.200}, not {pinned!r:.200}"


class Released(TestCase):
    def assertAnswersAsPinned(self, source, ask):
        answers = read_answers(RELEASE)[source]
        self.assertGreater(len(answers), 5)
        for arguments, pinned in answers:
            with self.subTest(" ".join(arguments)):
                found = parsed(arguments, ask(*arguments).stdout)
                self.assertEqual(list(differences(pinned, found))[:8], [])

    def test_recording_gives_the_same_answers(self):
        self.assertAnswersAsPinned("recording", lambda *words: kheat("--file", RELEASE / "scene.kheat", *words))

    def test_history_and_alerts_give_the_same_answers(self):
        with opened_history(RELEASE) as daemon:
            self.assertAnswersAsPinned("history", daemon.kheat)

    def test_rolled_up_history_gives_the_same_answers(self):
        with rolled_up_history(RELEASE) as daemon:
            self.assertAnswersAsPinned("rolled up", daemon.kheat)
