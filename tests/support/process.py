"""Child processes that never outlive their test."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time

from .paths import IN_GUEST, WORKLOADS

# How long anything may take before a test gives up on it. Emulation is some 20 times slower.
PATIENCE = 90 if IN_GUEST else 30


def wait_for(condition, what="the condition", timeout=PATIENCE, interval=0.1):
    """Calls `condition` until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(interval)
    return value


def run(*command, status=0, timeout=PATIENCE, text=True, **options):
    """Runs a command to its end and captures its output. `status=None` accepts any status."""
    command = [str(word) for word in command]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(command, capture_output=True, text=text, timeout=timeout, **options)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{shlex.join(command)} exited with {done.returncode}, not {status}\n"
                             f"stdout: {done.stdout[-2000:]}\nstderr: {done.stderr[-2000:]}")
    return done


class Process:
    """A command in the background, in a process group of its own, optionally on one CPU.

    Its stdout and stderr go to one log, unless `options` (those of Popen) say otherwise. The end
    of the log is printed if a test fails meanwhile.
    """

    unclosed = []

    def __init__(self, *command, cpu=None, **options):
        self.command = [str(word) for word in command]
        self._log = tempfile.TemporaryFile("a+b")
        pin = [] if cpu is None else ["taskset", "--cpu-list", str(cpu)]
        options = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log, **options}
        self.popen = subprocess.Popen(pin + self.command, start_new_session=True, **options)
        self.pid = self.popen.pid
        Process.unclosed.append(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def log(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def running(self):
        return self.popen.poll() is None

    def wait_until(self, condition, what, **options):
        """Like wait_for, but fails at once if the process ends first."""
        def check():
            was_running = self.running()
            value = condition()
            if not value and not was_running:
                raise AssertionError(f"{self.command[0]} exited with {self.popen.returncode} "
                                     f"before {what}:\n{self.log()}")
            return value
        return wait_for(check, what, **options)

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log(), f"{text!r} in the log")

    def send_signal(self, number):
        self.popen.send_signal(number)

    def wait(self, timeout=PATIENCE):
        return self.popen.wait(timeout)

    def stop(self, number=signal.SIGTERM):
        """Signals the process and returns its exit status."""
        self.send_signal(number)
        return self.wait()

    def close(self):
        """Kills the whole process group."""
        if self not in Process.unclosed:
            return
        Process.unclosed.remove(self)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        with self.popen, self._log:
            self.wait()


class Workload(Process):
    """The program built from tests/workloads/NAME.c."""

    def __init__(self, name, *arguments, **options):
        super().__init__(WORKLOADS / name, *arguments, **options)
