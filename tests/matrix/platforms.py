"""Each platform of docs/platforms.md, and the arguments of the `./dev test` commands that test it."""


def kernel(series, *more):
    """The guest tests of CI, a machine whose CPUs come and go, events, and any more."""
    return [f"guest --timeout 3600 -k {series}", f"guest -k {series} test_hotplug test_events " + " ".join(more)]


PLATFORMS = {
    # Kernels, on x86-64.
    "5.10": kernel("5.10"),
    "6.1": kernel("6.1", "test_locks", "test_possible_cpus", "test_why_more", "test_user_probes", "test_sleepers"),
    "6.12": kernel("6.12", "test_locks", "test_history", "test_soak", "test_why_more", "test_alert_incidents", "test_containers"),
    "6.12-rt": kernel("6.12-rt", "test_locks", "test_preempt_rt", "test_sleepers"),
    "newest": kernel("newest", "test_locks", "test_user_probes", "test_sleepers"),
    "6.12-fp": ["guest -k 6.12-fp test_hidden_callers test_charging "
                "test_owners.Owners.test_filters_are_named_by_their_callers"],
    "openzfs": ["guest test_openzfs"],
    "cgroup-v1": ["guest -k 5.10 -k 6.1 test_cgroups"],
    "arm64": ["arm64", "arm64-unit arch helper_parse process"],
    "arm64-events": ["arm64 -k 6.12 --timeout 3600 test_locks"],
    # Language runtimes.
    "runtimes": ["native --from tests/native/versions"],
    "arm64-python": ["arm64 --timeout 3600 --from tests/native test_python.Interpreter"],
    # perf.data files: of other releases of perf, and of other boots.
    "perf-data": ["native --from tests/native/perf_data"],
    # Where profiles are pushed to.
    "otel-collector": ["native --from tests/native/fleet"],
    # Packages.
    "deb-debian-12": ["packages test_package_apt.Debian12"],
    "deb-debian-13": ["packages test_package_apt.Debian13"],
    "deb-upgrade": ["packages test_package_apt.Upgrade", "downgrade"],
    "rpm": ["packages test_package_rpm"],
    "tarball": ["packages test_package_tarball"],
    "glibc-2.34": ["packages test_package_oldest"],
    "arm64-packages": ["arm64-packages"],
    # The source.
    "source-debian-12": ["source test_builds.Debian12 test_needs"],
    "source-debian-13": ["source test_builds.Debian13"],
    "source-sid": ["source test_builds.Sid"],
    "source-newest": ["source test_builds.SidNewest"],
    "thread-sanitizer": ["threads"],
    "fuzzers": ["fuzz 20"],
}
