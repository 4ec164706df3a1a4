"""Whole user stacks on distribution programs, beside both modes of perf, and what a walk costs."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from build_machine import large_programs
from support import BUILD, KHEAT, Daemon, Process, run
from support.figures import QUICK, figure
from support.usage import bpf_statistics, bpf_time
from support.user_code import SOURCES, build, build_stacks, distinct_builds, matching, user_stacks

COLD_SECONDS, WARM_SECONDS, PERF_SECONDS = 2, 1, 0.5
GDB_POINTS = 2 if QUICK else 6
ROUNDS = 2 if QUICK else 3
SMALL_PROGRAMS = 2500


def programs(folder):
    """Each runs for much longer than it is given."""
    (folder / "input").write_bytes(os.urandom(16 << 20).hex().encode())
    run("g++", "-E", "-include", "regex", SOURCES / "threads.cpp", "-o", folder / "input.ii")
    with open(folder / "input.ii", "a") as source:
        source.write('std::regex narrow("a"); std::wregex wide(L"a");\n')
    cc1plus = run("g++", "-print-prog-name=cc1plus").stdout.strip()
    return {
        "xz": ["xz", "-T1", "-kf", folder / "input"],
        "perl": ["perl", "-e", "while (1) { my %h = map { $_ => 1 } 1..1000; sort keys %h }"],
        "python3": ["/usr/bin/python3", "-c", "import json, re\nwhile True: "
                    "re.findall('[0-9]+', json.dumps({str(i): [i] for i in range(1000)}))"],
        "cc1plus": [cc1plus, "-quiet", "-O2", folder / "input.ii", "-o", "/dev/null"],
        "threads": [build(folder / "threads", "threads.cpp", compiler="g++"), 100],
    }


class Scope(Process):
    """A shell that starts each program, so that the daemon records nothing else."""

    def __init__(self):
        super().__init__("sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def execute(self, *command):
        """Returns the command's output. It fails after five minutes."""
        line = f"timeout -s KILL 300 {shlex.join(map(str, command))} </dev/null 2>&1; echo finished $?\n"
        self.popen.stdin.write(line.encode())
        self.popen.stdin.flush()
        output = ""
        for line in self.popen.stdout:
            output += line.decode(errors="replace")
            if finished := re.search(rb"finished (\d+)$", line):
                # 124 is the status of a `timeout` in the command itself.
                if int(finished[1]) in (0, 124):
                    return output
                break
        raise AssertionError(f"{command[0]} failed:\n{output}")


def whole_in_kheat(daemon, scope, name, command, seconds):
    start = daemon.json("top", "--for", "10ms")["to"]
    scope.execute("timeout", seconds, *command)
    daemon.kheat("top", "--for", "10ms")
    stacks = user_stacks(daemon.stacks("--since", start, "--comm", name))
    return 100 - 100 * matching(stacks, r"^\[truncated\]") / stacks.total()


def whole_in_perf(folder, command, mode):
    data = folder / "perf.data"
    # perf attaches to a program that is already running, as in kheat's loaded column.
    with Process(*command) as program:
        time.sleep(0.1)
        run("perf", "record", "-F", 499, "--no-buildid", "--no-bpf-event", "--call-graph", mode,
            "-o", data, "--pid", program.pid, "sleep", PERF_SECONDS)
    stacks = run("perf", "script", "-i", data, "-F", "ip,sym", "--no-inline").stdout.strip().split("\n\n")
    return 100 * sum(bool(re.search("__libc_start_main|start_thread", each)) for each in stacks) / len(stacks)


def agreement_with_gdb(daemon, scope, command):
    log = scope.execute("env", f"KHEAT={KHEAT}", f"KHEAT_SOCKET={daemon.socket}", f"POINTS={GDB_POINTS}",
                        "gdb", "-nx", "-batch", "-iex", "set debug-file-directory", "-x",
                        Path(__file__).with_name("frames_in_gdb.py"), "--args", *command)
    compared = re.findall(r"^compared (\d+) frames: (.*)", log, re.M)
    if len(compared) != GDB_POINTS:
        raise AssertionError(f"gdb failed:\n{log}")
    same = [int(frames) for frames, verdict in compared if verdict == "same"]
    return f"{len(same)} of {GDB_POINTS} stacks, {sum(same)} frames"


def verdict(value, at_least):
    return f"{value:5.1f}% {'met' if value >= at_least else 'MISSED':6}"


def compare(folder, name, command):
    native = "[user_stacks]\npython = false"  # as gdb and perf see it
    with Scope() as scope, Daemon("--frequency", 999, pid=scope.pid, config=native) as daemon, bpf_statistics():
        cold = whole_in_kheat(daemon, scope, name, command, COLD_SECONDS)
        counters, before = daemon.json("status")["counters"], bpf_time(daemon.pid)
        warm = whole_in_kheat(daemon, scope, name, command, WARM_SECONDS)
        seconds = bpf_time(daemon.pid).sampler_seconds - before.sampler_seconds
        after = daemon.json("status")["counters"]
        agreement = agreement_with_gdb(daemon, scope, command)
    dwarf = whole_in_perf(folder, command, "dwarf")
    print(f"{name:9} {verdict(cold, 90)} {verdict(warm, 99)} {whole_in_perf(folder, command, 'fp'):6.1f}% "
          f"{dwarf:9.1f}%   {agreement}", flush=True)
    walks = sum(after[key] - counters[key] for key in after if re.match(r"user_stacks\.(whole|trunc)", key))
    return counters, seconds / walks * 1e6


def walk_of_thirty_frames(folder):
    """Spinners keep every CPU busy, so that each sample is such a walk."""
    program = build_stacks(folder)
    with Process("sh", "-c", f"{program} thirty & " * os.cpu_count() + "wait") as spinners, \
            Daemon("--frequency", 999, pid=spinners.pid) as daemon, bpf_statistics():
        daemon.kheat("top", "--for", "500ms")
        [(stack, _)] = user_stacks(daemon.stacks("--for", "100ms")).most_common(1)
        if stack.count(";") != 29:
            raise AssertionError(f"not 30 frames: {stack}")
        microseconds = []
        for _ in range(3):
            before = bpf_time(daemon.pid)
            time.sleep(0.4)
            after = bpf_time(daemon.pid)
            microseconds.append((after.sampler_seconds - before.sampler_seconds) * 1e6
                                / (after.samples - before.samples))
        return microseconds


def truncated_in_rounds(title, commands):
    """With every default, and nothing cached. Returns the truncated and all samples of each round."""
    rounds = []
    with Scope() as scope, Daemon(pid=scope.pid) as daemon:
        for number in range(ROUNDS):
            before = daemon.json("status")["counters"]
            for command in commands:
                scope.execute(*command)
            daemon.catch_up()
            after = daemon.json("status")["counters"]
            causes = {key.split(".")[-1]: after[key] - before[key] for key in after
                      if key.startswith("user_stacks.truncated.") and after[key] != before[key]}
            cut = sum(causes.values())
            rounds.append((cut, cut + after["user_stacks.whole"] - before["user_stacks.whole"]))
            print(f"{title}, round {number + 1}: {cut} of {rounds[-1][1]} truncated {causes}, "
                  f"load {os.getloadavg()[0]:.1f}", flush=True)
    figure(f"{title}: tables in the kernel", after["user_stacks.table_bytes"] / 2**20, "MiB", digits=0)
    return rounds


def percent_truncated(rounds):
    return 100 * sum(cut for cut, _ in rounds) / sum(samples for _, samples in rounds)


def build_machine(folder):
    large = truncated_in_rounds("large programs", large_programs(folder).values())
    figure("large programs in turn: truncated", percent_truncated(large), "%", at_most=5)
    figure("  in the first round", percent_truncated(large[:1]), "%")
    # Each is sampled about twice in a round. The first sample of a file cannot have its table.
    distinct_builds(build(folder / "small", "named.c"), SMALL_PROGRAMS)
    small = truncated_in_rounds(f"{SMALL_PROGRAMS} programs",
                                [["sh", "-c", 'for each in "$0"/once*; do "$each" 15; done', folder]])
    figure(f"{SMALL_PROGRAMS} programs: truncated once each has run", percent_truncated(small[1:]), "%",
           at_most=5)
    figure("  in the first round", percent_truncated(small[:1]), "%")


def main():
    with tempfile.TemporaryDirectory(prefix="kheat-bench-") as scratch:
        folder = Path(scratch)
        print(f"Whole stacks. Cold is the first {COLD_SECONDS} s, with nothing cached.")
        print("program   cold (90%)    loaded (99%)  perf -g  perf dwarf   same as gdb")
        results = {name: compare(folder, name, command) for name, command in programs(folder).items()}
        counters = results["cc1plus"][0]
        figure("cc1plus: from first sample to table", counters["user_stacks.slowest_table_ms"], "ms",
               at_most=300, digits=0)
        figure("cc1plus and its libraries: table size",
               counters["user_stacks.table_bytes"] / counters["user_stacks.table_rows"], "bytes/row", at_most=8)
        figure("a sample with a 30-frame walk", walk_of_thirty_frames(folder), "us", at_most=10)
        figure("naming 25,000 stacks of 20 frames each second",
               [float(ms) / 10 for ms in run(BUILD / "bench/user_naming").stdout.split()], "% of a CPU")
        for name, (_, microseconds) in results.items():
            figure(f"BPF time per sample of {name}", microseconds, "us")
        build_machine(folder)


if __name__ == "__main__":
    main()
