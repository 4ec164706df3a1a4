"""Checks of owners that hold on every kernel, for a native test and a guest's."""

from .answers import names, row

# By the workload's argument: its filter's name, and that filter's subsystem.
FILTERS = {"seccomp": ("[seccomp filter]", "security"), "socket": ("[socket filter]", "network")}


def assert_filters_are_named(test, daemon):
    pids = {}
    for kind in FILTERS:
        workload = test.workload("classic_filters", kind)
        workload.wait_for_log("ready")
        pids[kind] = workload.pid
    since = daemon.catch_up()
    for kind, (name, subsystem) in FILTERS.items():
        def top(*arguments):
            return daemon.json("top", "--since", since, "--pid", pids[kind], *arguments)

        daemon.wait_until(lambda: any(each["name"] == name and each["self"] >= 10 for each in top()["rows"]), name)
        test.assertEqual([each for each in top()["rows"] if (each["name"], each["kind"]) == ("[unknown]", "unknown")], [])
        test.assertEqual(row(top(), name)["module"], name)
        test.assertEqual(names(top("--function", f"*{kind} filter?", "--by", "subsystem"))[0], subsystem)
