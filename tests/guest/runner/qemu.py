"""QEMU under software emulation, so that a run needs neither KVM nor root.

Booting takes most of a short run, so each kind of machine boots once. Its state is saved before
it mounts anything from the host, and every run resumes from that state.
"""

import contextlib
import json
import lzma
import shlex
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from unpack.cache import CACHE, SetupError, cached, digest, output_of

from .architecture import ARM64
from .emulator import emulator
from .userland import userland

INIT = Path(__file__).with_name("init.sh")
DRIVERS = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]
READY = "guest: waiting for a job"
BOOT_SECONDS = 180

# Warnings and worse go to the console, which the host reads even if the guest hangs.
CMDLINE = "loglevel=5 panic=-1 cryptomgr.notests"

READ_ONLY_SHARES = ["usr", "kernel", "etc", "var", "packages", "checkout", "modules"]
WRITABLE_SHARES = ["control", "out"]


@contextlib.contextmanager
def resumed(kernel, machine, shares, console):
    """Yields QEMU and its monitor. The guest waits for a line on stdin.

    `shares` maps each tag to a folder.
    """
    saved = _saved_machine(kernel, machine)
    command = _command(kernel, machine, shares, saved / "initramfs")
    command += ["-incoming", f"exec:cat {shlex.quote(str(saved / 'state'))}"]
    with _running(command, console) as (qemu, monitor):
        _wait(qemu, console, lambda: monitor("query-status")["running"])
        yield qemu, monitor


def _emulator(kernel):
    return emulator(kernel.architecture.qemu, kernel.architecture.qemu_packages)


def _command(kernel, machine, shares, initramfs):
    architecture = kernel.architecture
    cmdline = f"{CMDLINE} {architecture.cmdline} {machine.cmdline}"
    cpu = architecture.cpu + (",pmu=off" if architecture is ARM64 and not machine.pmu else "")
    if machine.bare_metal and architecture is not ARM64:
        cpu += ",hypervisor=off"
    pace = ["-accel", f"tcg,thread={'single' if machine.in_turns else 'multi'}"]
    if machine.cycles_per_instruction:
        pace = ["-accel", "tcg", "-icount", f"shift={machine.cycles_per_instruction.bit_length() - 1}"]
    command = [*_emulator(kernel), *architecture.board, *pace, "-cpu", cpu,
               "-smp", f"{machine.cpus},maxcpus={machine.max_cpus or machine.cpus}",
               "-m", str(machine.memory_mb), "-nodefaults", "-display", "none", "-nic", "none",
               "-chardev", "stdio,id=console", "-serial", "chardev:console", "-no-reboot",
               "-kernel", str(kernel.image), "-initrd", str(initramfs), "-append", cmdline]
    for tag in READ_ONLY_SHARES + WRITABLE_SHARES:
        path = str(shares[tag]).replace(",", ",,")
        access = ",readonly=on" if tag in READ_ONLY_SHARES else ""
        command += ["-virtfs",
                    f"local,mount_tag={tag},path={path},security_model=none,multidevs=remap{access}"]
    return command


@contextlib.contextmanager
def _running(command, console):
    """Yields the process, and a function that runs one monitor command."""
    ours, theirs = socket.socketpair()
    command = [*command, "-chardev", f"socket,id=monitor,fd={theirs.fileno()}",
               "-mon", "chardev=monitor,mode=control"]
    with open(console, "wb") as log, theirs:
        # QEMU must not outlive a runner that is killed.
        qemu = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], stdin=subprocess.PIPE,
                                stdout=log, stderr=log, pass_fds=[theirs.fileno()], bufsize=0)

    def monitor(name, **arguments):
        with contextlib.suppress(ConnectionError):
            ours.sendall(json.dumps({"execute": name, "arguments": arguments}).encode())
            for reply in map(json.loads, replies):
                if "error" in reply:
                    raise SetupError(f"QEMU refused {name}: {reply['error']['desc']}")
                if "return" in reply:
                    return reply["return"]
        raise SetupError(f"QEMU stopped:\n{console.read_text(errors='replace')}")

    with qemu, ours, ours.makefile() as replies:
        try:
            monitor("qmp_capabilities")
            yield qemu, monitor
        finally:
            qemu.kill()


def _wait(qemu, console, condition):
    deadline = time.monotonic() + BOOT_SECONDS
    while not condition():
        if qemu.poll() is not None or time.monotonic() > deadline:
            raise SetupError(f"the guest did not start:\n{console.read_text(errors='replace')}")
        time.sleep(0.05)


def _saved_machine(kernel, machine):
    placeholders = dict.fromkeys(READ_ONLY_SHARES + WRITABLE_SHARES, INIT.parent)
    identity = digest(_command(kernel, machine, dict.fromkeys(placeholders, ""), ""), DRIVERS,
                      kernel.image.stat().st_mtime, INIT.read_text(), output_of(*_emulator(kernel), "--version"))

    def boot(folder):
        print(f"booting Linux {kernel} ({machine})", file=sys.stderr, flush=True)
        _pack_initramfs(kernel, folder / "initramfs")
        _boot_and_save(_command(kernel, machine, placeholders, folder / "initramfs"), folder)

    return cached(CACHE / "machines" / f"{kernel.series}-{identity}", boot)


def _boot_and_save(command, folder):
    console = folder / "console"
    with _running(command, console) as (qemu, monitor):
        _wait(qemu, console, lambda: READY in console.read_text(errors="replace"))
        monitor("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        monitor("migrate", uri=f"exec:cat >{shlex.quote(str(folder / 'state'))}")
        _wait(qemu, console, lambda: monitor("query-migrate")["status"] == "completed")


def _pack_initramfs(kernel, archive):
    root = archive.with_name("root")
    (root / "bin").mkdir(parents=True)
    (root / "drivers").mkdir()
    shutil.copy(userland(kernel.architecture).root / "bin/busybox", root / "bin")
    shutil.copy(INIT, root / "init")
    (root / "init").chmod(0o755)
    for order, driver in enumerate(kernel.module_files(DRIVERS)):
        data = driver.read_bytes()
        unpacked = lzma.decompress(data) if driver.suffix == ".xz" else data
        (root / "drivers" / f"{order:02}.ko").write_bytes(unpacked)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    output_of("cpio", "--create", "--format=newc", "--owner=0:0", "-O", archive,
              input=names, cwd=root)
    shutil.rmtree(root)
