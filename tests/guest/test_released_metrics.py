"""Every metric of a release keeps its name, its type and its labels."""

from support import WORKLOADS, TestCase, run, wait_for
from support.alerting import fetch, http_url
from support.released import CONFIG, FIXTURES, metric_shapes

KERNELS = ["6.12"]
# Some of the metrics are of VM exits.
ARCHITECTURES = ["amd64"]


class ReleasedMetrics(TestCase):
    def test_are_all_served(self):
        pinned_types, pinned_labels = metric_shapes((FIXTURES / "0.1.0/metrics.txt").read_text())
        self.module("kvm_amd")
        url = http_url(self.daemon("--frequency", 49, config=CONFIG)) + "/metrics"
        self.module("burn_a", cpu=1)

        def with_every_series():
            run(WORKLOADS / "tiny_vm", 5)
            shapes = metric_shapes(fetch(url)[1])
            return pinned_labels.keys() <= shapes[1].keys() and shapes
        types, labels = wait_for(with_every_series, "a series of each metric")
        self.assertEqual({name: types[name] for name in pinned_types}, pinned_types)
        self.assertEqual({name: labels[name] for name in pinned_labels}, pinned_labels)
