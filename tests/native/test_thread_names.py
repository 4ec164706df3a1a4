"""Whatever a thread calls itself, every format stays valid and keeps its samples."""

import gzip
import json
import os

from support import TestCase, kheat, names, wait_for

NAMES = ["a) b [c]", "semi;colon", "new\nline", 'quo"te\\', "\x1b[2Jwipe", "trailing 42",
         os.fsdecode(b"half\xe2\x82")]


class ThreadNames(TestCase):
    def test_awkward_names_survive_every_format(self):
        spinner = self.workload("spin", 0, *NAMES)
        spinner.wait_for_log("ready")
        daemon = self.daemon(pid=spinner.pid)

        def all_threads():
            threads = daemon.json("top", "--by", "thread", "--for", "1s", "--user")
            return len(threads["rows"]) == len(NAMES) and threads

        threads = wait_for(all_threads, "a sample of each thread")
        self.assertLessEqual(set(NAMES[:-1]), set(names(threads)))

        same = ["--since", threads["from"], "--until", threads["to"], "--user"]
        stacks = daemon.stacks(*same)
        self.assertEqual(sum(samples for _, samples in stacks), threads["matched"])
        self.assertEqual(len({stack[0] for stack, _ in stacks}), len(NAMES))
        self.assertNotIn("colon", {stack[1] for stack, _ in stacks})

        profile = gzip.decompress(daemon.kheat("export", "--format", "pprof", *same, text=False).stdout)
        self.assertNotIn(b"half\xe2\x82", profile)
        self.assertIn(b"semi;colon", profile)
        daemon.kheat("export", "--format", "html", *same)  # which must decode as UTF-8
        daemon.kheat("record", "-o", self.tmp / "names.kheat", *same)
        replayed = json.loads(kheat("top", "--by", "thread", "--json", "--file", self.tmp / "names.kheat").stdout)
        self.assertEqual((set(names(replayed)), replayed["matched"]), (set(names(threads)), threads["matched"]))

        table = daemon.kheat("top", "--by", "thread", *same).stdout
        self.assertNotIn("\x1b", table)
        self.assertRegex(table, r"new.+line")
