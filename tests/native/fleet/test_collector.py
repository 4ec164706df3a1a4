"""[[push]] through the real OpenTelemetry Collector, which decodes each request and passes it on as JSON."""

import json
import re
import socket
import sys
import time

from built_collector import built_collector
from support import KHEATD, ROOT, TestCase, run
from support.otlp import OtlpReceiver, assert_totals_equal_top, loopback_certificate, otlp_push

SCRIPT = "def knead():\n    while True: sum(range(100))\nknead()\n"


class Collector(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program, version = built_collector()
        print(f"OpenTelemetry Collector {version}", file=sys.stderr)

    def setUp(self):
        self.store = self.enterContext(OtlpReceiver())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"

    def collector(self, **listener):
        """With the configuration in docs/fleets.md, but for its addresses and encoding."""
        [documented] = re.findall(r"```yaml\n(receivers:.*?)```", (ROOT / "docs/fleets.md").read_text(), re.S)
        (self.tmp / "documented.yaml").write_text(documented)
        (self.tmp / "changes.yaml").write_text(json.dumps({
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": self.address, **listener}}}},
            "exporters": {"otlp_http": {"endpoint": self.store.url, "encoding": "json"}},
            "service": {"telemetry": {"metrics": {"level": "none"}}},
        }))
        collector = self.spawn(self.program, "--feature-gates=service.profilesSupport",
                               f"--config={self.tmp}/documented.yaml", f"--config={self.tmp}/changes.yaml")
        collector.wait_for_log("Everything is ready")
        return collector

    def wait_for_now(self, daemon):
        now = time.time()
        daemon.wait_until(lambda: self.store.reached() >= now, "the present to be passed on")

    def test_totals_that_it_decodes_equal_top_across_its_restart(self):
        certificate, key = loopback_certificate(self.tmp)
        tls = {"cert_file": str(certificate), "key_file": str(key)}
        collector = self.collector(tls=tls)
        load = self.workload("mixed", 1)
        daemon = self.daemon(pid=load.pid, config=otlp_push(f"https://{self.address}", f'ca_file = "{certificate}"'))
        self.wait_for_now(daemon)
        collector.stop()
        daemon.wait_until(lambda: not daemon.json("status")["healthy"], "the outage to be a problem")
        self.collector(tls=tls)
        self.wait_for_now(daemon)
        assert_totals_equal_top(self, daemon, self.store.samples)
        self.assertEqual({sample.labels["host.name"] for sample in self.store.samples}, {socket.gethostname()})

    def test_it_decodes_scripts_and_every_field_that_is_written(self):
        self.collector()
        (self.tmp / "dough.py").write_text(SCRIPT)
        load = self.spawn("/usr/bin/python3", self.tmp / "dough.py")
        daemon = self.daemon(pid=load.pid, config=otlp_push(f"http://{self.address}"))
        daemon.wait_until(lambda: any("knead" in sample.stack for sample in self.store.samples), "a script's frame")
        self.wait_for_now(daemon)
        request = json.loads(self.store.last_body)
        tables, [scope] = request["dictionary"], request["resourceProfiles"][0]["scopeProfiles"]
        strings, [profile] = tables["stringTable"], scope["profiles"]

        def attributes(entry):
            return {strings[each["keyStrindex"]]: each["value"]["stringValue"]
                    for each in map(tables["attributeTable"].__getitem__, entry.get("attributeIndices", []))}

        self.assertEqual(scope["scope"], {"name": "kheat", "version": daemon.json("status")["version"]})
        for kind in profile["sampleType"], profile["periodType"]:
            self.assertEqual([strings[kind["typeStrindex"]], strings[kind["unitStrindex"]]], ["cpu", "nanoseconds"])
        self.assertEqual((int(profile["period"]), len(profile["profileId"])), (10**9 // 99, 32))
        places = {(attributes(location)["profile.frame.type"], strings[function["nameStrindex"]],
                   strings[function.get("filenameStrindex", 0)], function.get("startLine"), line.get("line"))
                  for location in tables["locationTable"][1:] for line in location["lines"]
                  for function in [tables["functionTable"][line["functionIndex"]]]}
        self.assertIn(("cpython", "knead", f"{self.tmp}/dough.py", "1", "2"), places)
        files = {strings[each["filenameStrindex"]]: attributes(each) for each in tables["mappingTable"][1:]}
        [python] = [found for name, found in files.items() if name.startswith("/usr/bin/python3")]
        self.assertRegex(python["process.executable.build_id.gnu"], "^[0-9a-f]{40}$")

    def test_its_refusal_is_counted_and_gives_its_reason(self):
        self.collector(max_request_body_size=100)
        daemon = self.daemon(pid=self.workload("spin").pid, config=otlp_push(f"http://{self.address}"))
        daemon.wait_until(lambda: daemon.json("status")["pushes"][0]["refused_seconds"] > 1, "two refusals")
        self.assertRegex(" ".join(daemon.json("status")["problems"]), r"has refused .*HTTP 4\d\d: .*too large")

    def test_wrong_path_holds_the_queue_until_it_is_mended(self):
        collector = self.collector()
        daemon = self.daemon(pid=self.workload("mixed", 1).pid, config=otlp_push(f"http://{self.address}/wrong"))
        daemon.wait_until(lambda: daemon.json("status")["pushes"][0]["failed_attempts"] > 1, "an empty request")
        self.assertIn("HTTP 404", " ".join(daemon.json("status")["problems"]))
        daemon.config.write_text(otlp_push(f"http://{self.address}"))
        run(KHEATD, "--reload", daemon.pid)
        self.wait_for_now(daemon)
        assert_totals_equal_top(self, daemon, self.store.samples)
        self.assertNotIn("error", collector.log())
