"""Stages trouble in the kernel, and loads that are busy but healthy, for the length of a test.

Each function takes the TestCase, and returns the name of the process that does the work. Those
that change the machine are for a guest.
"""

import os
import shutil
from pathlib import Path

from .machine import overwritten
from .paths import ROOT, WORKLOADS
from .process import run, wait_for

CGROUPS = Path("/sys/fs/cgroup")


def _trouble(test, kind, **options):
    test.workload("trouble", kind, **options).wait_for_log("ready")
    return kind


def _in_cgroup(test, name, limit, value, *command):
    test.enterContext(overwritten(CGROUPS / "cgroup.subtree_control", "+cpu +memory", restored="-cpu -memory"))
    folder = CGROUPS / name
    folder.mkdir()
    test.addCleanup(folder.rmdir)
    (folder / limit).write_text(value)
    test.spawn("sh", "-c", f'echo $$ >{folder}/cgroup.procs && exec "$@"', "sh", *command)


def _firewall(test, rules):
    run("nft", "-f", "-", input="table ip staged { chain out { type filter hook output priority 0;\n"
        + "\n".join(rules) + "\n}\n}")
    test.addCleanup(run, "nft", "delete", "table", "ip", "staged")


def fork_storm(test):
    test.spawn("bash", "-c", "while :; do /bin/true; done")
    return "true"


def seccomp(test):
    return _trouble(test, "filtered")


def lock_contention(test):
    return _trouble(test, "mappers")


def slow_clocksource(test):
    test.enterContext(overwritten(Path("/sys/devices/system/clocksource/clocksource0/current_clocksource"), "acpi_pm"))
    return _trouble(test, "clock")


def cpu_throttled(test):
    _in_cgroup(test, "api", "cpu.max", "20000 100000", WORKLOADS / "spin")
    return "spin"


def reclaim(test):
    test.module("zram")
    Path("/sys/block/zram0/disksize").write_text("400M")
    disk = "/dev/zram0"
    run("mkswap", disk)
    run("swapon", disk)
    test.addCleanup(run, "swapoff", disk)
    _in_cgroup(test, "cache", "memory.max", "40M", WORKLOADS / "trouble", "hoarder")
    wait_for(lambda: int((CGROUPS / "cache/memory.swap.current").read_text()) > 0, "swapping")
    return "hoarder"


def compaction(test):
    return _trouble(test, "compactor")


def page_faults(test):
    return _trouble(test, "faults")


def tlb_shootdowns(test):
    return _trouble(test, "protector")


def context_switches(test):
    return _trouble(test, "yielders", cpu=1)


def audit(test):
    rules = test.tmp / "rules"
    rules.write_text("".join(f"-a always,exit -F arch=b64 -S getppid -F a0={n + 2}\n" for n in range(200)))
    test.addCleanup(run, "auditctl", "-e", 0)
    test.addCleanup(run, "auditctl", "-D")
    run("auditctl", "-R", rules)
    run("auditctl", "-e", 1)
    return _trouble(test, "calls")


def firewall_rules(test):
    _firewall(test, [f"ip daddr 10.0.{n // 256}.{n % 256} drop" for n in range(2000)])
    return _trouble(test, "datagrams")


def conntrack(test):
    _firewall(test, ["ct state invalid drop"])
    # Few buckets make long chains, but the kernel drops a connection whose chain is over 50 long.
    test.sysctl("net.netfilter.nf_conntrack_buckets", 512)
    return _trouble(test, "datagrams")


def costly_tracer(test):
    test.workload("bpf_attach", WORKLOADS / "tracers.bpf.o", "costly_kprobe")
    test.workload("syscalls")
    return "syscalls"


def hot_module(test):
    test.module("burn_a", cpu=1)
    return "burn_a"


def kernel_time(test):
    test.workload("syscalls")
    return "syscalls"


def compile_job(test):
    """Small files, so that much of the time goes to starting the compiler."""
    for source in (ROOT / "tests/workloads").glob("[m-w]*[a-z].[ch]"):
        if ".bpf." not in source.name:
            shutil.copy(source, test.tmp)
    test.spawn("sh", "-c", "while :; do echo *.c | xargs -P2 -n1 gcc -D_GNU_SOURCE -O2 -c; done", cwd=test.tmp)
    return "cc1"


def file_copy(test, own_disk=True):
    folder = test.tmp
    if own_disk:
        test.module("brd", rd_nr=1, rd_size=400 << 10)
        # A disk in RAM gets its memory when it is first written, which is no part of a copy.
        run("dd", "if=/dev/zero", "of=/dev/ram0", "bs=4M", "count=100", "oflag=direct")
        run("mkfs.ext4", "-q", "-E", "nodiscard", "/dev/ram0")
        run("mount", "/dev/ram0", folder)
        test.addCleanup(wait_for, lambda: run("umount", folder, status=None).returncode == 0, "the disk to be free")
    (folder / "from").write_bytes(os.urandom(1 << 20) * 96)
    test.spawn("sh", "-c", "while :; do cp from to; sync to; done", cwd=folder)
    return "cp"


def loopback_traffic(test):
    return _trouble(test, "stream")


def pgbench(test):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    shutil.chown(test.tmp, 65534)
    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    place = {"cwd": test.tmp, "env": {**os.environ, "PGHOST": str(test.tmp), "PGUSER": "bench",
                                      "PGDATABASE": "postgres", "LC_ALL": "C"}}
    run(*user, programs / "initdb", "--no-sync", "--auth=trust", "--username=bench", "data", timeout=280, **place)
    server = test.spawn(*user, programs / "postgres", "-D", "data", "-k", test.tmp, "-h", "", **place)
    test.addCleanup(server.stop, 3)
    server.wait_for_log("ready to accept connections")
    run(programs / "pgbench", "--initialize", "--quiet", **place)
    test.spawn(programs / "pgbench", "--client=4", "--time=600", **place)
    return "postgres"
