"""`kheat why` leads with the right finding, and names who causes it, for each staged incident."""

import shlex

from support import Daemon, TestCase, incidents, kheat, names, row

ARCHITECTURES = ["amd64"]


class WhyCase(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kheatd = cls.enterClassContext(Daemon())

    def assertLeads(self, finding, stage):
        """Returns the finding. A guest takes a moment to get a load going, so this asks until it has."""
        culprit = stage(self)
        answers = []

        def leads():
            answers.append(self.kheatd.json("why", "--for", "2s"))
            rows = answers[-1]["rows"]
            return rows and rows[0]["id"] == finding and culprit in names({"rows": rows[0]["processes"]})

        while not leads():
            self.assertLess(len(answers), 10, answers[-1])
        self.span = ["--since", answers[-1]["from"], "--until", answers[-1]["to"]]
        found = answers[-1]["rows"][0]
        self.assertTrue(found["summary"] and found["advice"] and found["evidence"] and found["subsystem"], found)
        self.kheatd.kheat(*found["command"], *self.span)
        return found


class Incidents(WhyCase):
    def test_fork_storm_is_also_found_in_a_recording_and_its_command_runs_as_printed(self):
        found = self.assertLeads("fork-storm", incidents.fork_storm)
        self.assertIn("new processes and threads a second", " ".join(found["evidence"]))
        file = self.tmp / "a storm's.kheat"
        self.kheatd.kheat("record", *self.span, "-o", file)
        text = kheat("why", "--file", file).stdout
        self.assertIn("1. A fork storm", text)
        command = next(line for line in text.splitlines() if line.split()[:1] == ["Deeper"])
        self.assertIn("true", kheat(*shlex.split(command)[2:]).stdout)

    def test_seccomp(self):
        self.assertLeads("seccomp", incidents.seccomp)

    def test_lock_contention_names_the_lock(self):
        found = self.assertLeads("lock-contention", incidents.lock_contention)
        self.assertIn("for the lock that", " ".join(found["evidence"]))

    def test_slow_clocksource_shows_the_change(self):
        self.kheatd.kheat("top", "--for", "3s")
        found = self.assertLeads("slow-clocksource", incidents.slow_clocksource)
        self.assertIn("The clocksource is acpi_pm.", found["evidence"])
        self.assertRegex(str(found["changes"]), r"clocksource changed from \S+ to acpi_pm")
        self.assertLess(found["usual_cores"], found["cores"] / 2)
        self.assertNotIn("kernel-time", [each["id"] for each in self.kheatd.json("why", "--for", "3s")["rows"]])

    def test_cpu_throttled_names_the_cgroup(self):
        found = self.assertLeads("cpu-throttled", incidents.cpu_throttled)
        self.assertGreater(row({"rows": found["suffering_cgroups"]}, "/api")["cores"], 0.1)

    def test_reclaim_blames_the_limit(self):
        found = self.assertLeads("reclaim", incidents.reclaim)
        self.assertIn("memory limit", found["summary"])
        self.assertEqual(found["cgroups"][0]["name"], "/cache")
