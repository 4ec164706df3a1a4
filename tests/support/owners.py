"""Checks of owners that hold on every kernel, for a native test and a guest's."""

from .answers import names, row, was_running

# By the workload's argument: its filter's name, and that filter's subsystem.
FILTERS = {"seccomp": ("[seccomp filter]", "security"), "socket": ("[socket filter]", "network")}


def assert_filters_are_named(test, daemon):
    for kind, (name, subsystem) in FILTERS.items():
        with test.workload("classic_filters", kind) as load:
            load.wait_for_log("ready")
            daemon.wait_until(lambda: was_running(daemon.json("top", "--for", "1s"), name), name)
        all_of_it = ["top", "--since", "10m", "--pid", load.pid]
        top = daemon.json(*all_of_it, "--context", "syscall")
        test.assertEqual(row(top, name)["module"], name)
        test.assertNotIn(("[unknown]", "unknown"), [(each["name"], each["kind"]) for each in top["rows"] if each["self"]])
        test.assertEqual(names(daemon.json(*all_of_it, "--module", f"*{kind}*", "--by", "subsystem"))[0], subsystem)
