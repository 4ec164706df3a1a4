"""Runs one shell command as root in a fresh guest, and watches the kernel while it does."""

import contextlib
import dataclasses
import io
import math
import os
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from support.paths import GUEST_OUT, ROOT
from unpack.installed import PATH

from . import qemu
from .architecture import AMD64
from .modules import install_modules

KERNEL_FAULT = re.compile(r"BUG:|Oops|int3: |WARNING: |Kernel panic|kernel BUG|detected stall")

# The kernel says this of a CPU that has been stuck for 20 s or more.
STUCK = re.compile(r"soft lockup|detected stall")

# Registers, and what the unwinder only guesses to be frames.
CLUTTER = re.compile(r"\] +(\? |(R[ABD][XP]|RSP|R1[03]|[CF]S|CR2|PKRU|Hardware name): )")

# An oops, or an NMI from the host, makes the kernel print every CPU's stack and panic.
JOB = """\
[ ! -e /proc/sys/kernel/unknown_nmi_panic ] || echo 1 >/proc/sys/kernel/unknown_nmi_panic
echo 1 >/proc/sys/kernel/panic_on_oops
echo 64 >/proc/sys/kernel/panic_print
export PATH={path} HOME=/root LANG=C.UTF-8
export KHEAT_BUILD_DIR={build} KHEAT_IN_GUEST=1 DEBIAN_FRONTEND=noninteractive {environment}
cd {root} && bash -c {command} </dev/null >>/control/output 2>&1
echo $? >/control/status
exec sleep infinity
"""

SERVICE = """\
[Unit]
After=basic.target
[Service]
ExecStart=/bin/sh /control/job
TasksMax=infinity
"""

# Boot-time work that is slow under emulation and that no test needs.
MASKED_UNITS = ["ldconfig.service", "systemd-hwdb-update.service", "systemd-firstboot.service",
                "systemd-journal-catalog-update.service", "systemd-udev-trigger.service",
                "systemd-udevd.service", "systemd-binfmt.service", "systemd-random-seed.service"]

FORWARDED_VARIABLES = re.compile(r"KHEAT_TEST_\w+|[A-Z]+SAN_OPTIONS")


@dataclasses.dataclass
class Outcome:
    status: int | None  # None if the command did not finish.
    fault: str | None  # What went wrong with the guest itself.
    report: str  # What the command wrote to /control/report.


def run_job(kernel, machine, userland, command, timeout):
    """Copies the command's output to stdout as it comes."""
    GUEST_OUT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="kheat-guest-") as scratch:
        control, modules, console = (Path(scratch, n) for n in ("control", "modules", "console"))
        install_modules(kernel, modules)
        _write_control(control, kernel.architecture, userland, command)
        etc, var = ("etc", "var") if userland.installed else ("etc/alternatives", "var/lib/dpkg")
        shares = {"usr": userland.root / "usr", "etc": userland.root / etc, "var": userland.root / var,
                  "kernel": kernel.folder / "usr",
                  "packages": userland.repository or tempfile.mkdtemp(dir=scratch),
                  "checkout": ROOT, "modules": modules, "control": control, "out": GUEST_OUT}
        with qemu.resumed(kernel, machine, shares, console) as (process, monitor):
            init = "installed" if userland.installed else "systemd" if machine.systemd else "shell"
            process.stdin.write(f"{round(time.time())} {init} {ROOT}\n".encode())
            status = _follow(process, control, console, time.monotonic() + (timeout or math.inf))
            if status is None and process.poll() is None:
                _show_where_it_hangs(kernel.architecture, process, monitor)
        fault = _fault(console.read_text(errors="replace"), status, timeout)
        return Outcome(status, fault, (control / "report").read_text())


def _write_control(control, architecture, userland, command):
    control.mkdir()
    for name in ("output", "status", "report"):
        (control / name).touch()
    environment = [f"{name}={value}" for name, value in os.environ.items()
                   if FORWARDED_VARIABLES.fullmatch(name)]
    build = architecture.build
    path = f"{PATH}:{build}/workloads" if userland.installed else f"{build}/bin:{build}/workloads:/usr/sbin:/usr/bin"
    (control / "job").write_text(JOB.format(
        path=shlex.quote(path), build=shlex.quote(str(build)), root=shlex.quote(str(ROOT)),
        command=shlex.quote(command), environment=shlex.join(environment)))
    files = {
        "machine-id": b"6b686561742d746573742d6775657374\n",
        "systemd/system/guest-job.service": SERVICE.encode(),
        # Empty files mask. The checkout may lie under /tmp, which systemd would try to empty.
        "tmpfiles.d/tmp.conf": b"",
        **{f"systemd/system/{unit}": b"" for unit in MASKED_UNITS},
    }
    if userland.installed:
        files["hostname"] = b"guest\n"
        files["hosts"] = b"127.0.0.1 localhost guest\n"
        # Nothing here outlives the guest, so nothing needs syncing.
        files["dpkg/dpkg.cfg.d/guest"] = b"force-unsafe-io\n"
        files["apt/apt.conf.d/guest"] = b'Acquire::Languages "none";\nDpkg::Use-Pty "false";\n'
        files["apt/sources.list"] = b"deb [trusted=yes] file:/srv/packages ./\n" if userland.repository else b""
    else:
        files["passwd"] = (userland.root / "usr/share/base-passwd/passwd.master").read_bytes()
        files["group"] = (userland.root / "usr/share/base-passwd/group.master").read_bytes()
        files["os-release"] = (userland.root / "etc/os-release").read_bytes()
        if not architecture.is_foreign:
            files["ld.so.cache"] = Path("/etc/ld.so.cache").read_bytes()
    with tarfile.open(control / "etc.tar", "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"etc/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _follow(process, control, console, deadline):
    with open(control / "output", "rb") as output:
        while True:
            status = (control / "status").read_text().strip()
            sys.stdout.buffer.write(output.read())
            sys.stdout.buffer.flush()
            if status:
                return int(status)
            if process.poll() is not None or time.monotonic() > deadline:
                return None
            if STUCK.search(console.read_text(errors="replace")):
                return None
            time.sleep(0.1)


def _show_where_it_hangs(architecture, process, monitor):
    if architecture is AMD64:
        monitor("inject-nmi")
    else:
        # There is no NMI. A break on the console and a "c" are the SysRq that panics.
        monitor("chardev-send-break", id="console")
        process.stdin.write(b"c")
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)


def _fault(console, status, timeout):
    lines = [line for line in console.splitlines() if not CLUTTER.search(line)]
    for number, line in enumerate(lines):
        # A guest that hangs is made to panic, and then the stacks after that tell the most.
        if KERNEL_FAULT.search(line) and "NMI" not in line and "sysrq" not in line:
            return "\n".join(["the kernel reported a fault:", *lines[number:number + 80]])
    if status is None:
        return "\n".join([f"the guest stopped, or ran for over {timeout} s:", *lines[-100:]])
    return None
