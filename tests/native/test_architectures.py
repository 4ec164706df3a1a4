"""A recording reads the same on every architecture, annotation included."""

import json
import re

from support import ROOT, TestCase, kheat
from support.listings import instructions
from support.released import FIXTURES, differences, parsed, read_answers

ARM64 = ROOT / "tests/fixtures/arm64"
X86 = FIXTURES / "0.1.0"


class Recordings(TestCase):
    def test_arm64_recording_gives_the_answers_that_arm64_gave(self):
        listed = ""
        for arguments, pinned in read_answers(ARM64)["recording"]:
            with self.subTest(" ".join(arguments)):
                found = parsed(arguments, kheat("--file", ARM64 / "scene.kheat", *arguments).stdout)
                self.assertEqual(list(differences(pinned, found))[:8], [])
                if arguments[0] == "annotate":
                    listed += "\n".join(instructions(found).values()) + "\n"
        for form in r"adrp x\d+, <", r"bl <\w+>", r"movk x\d+, <address>", "paciasp":
            self.assertRegex(listed, form)
        self.assertEqual(re.findall(r".*0xf{4}[0-9a-e](?!0{11})[0-9a-f]{11}.*", listed), [])

    def test_x86_recording_is_annotated_as_on_x86(self):
        annotations = [each for each in read_answers(X86)["recording"] if each[0][0] == "annotate"]
        self.assertGreater(len(annotations), 2)
        for arguments, pinned in annotations:
            found = json.loads(kheat("--file", X86 / "scene.kheat", *arguments).stdout)
            self.assertEqual(instructions(found), instructions(pinned))
