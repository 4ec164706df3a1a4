"""A private kheatd, and the kheat commands that ask it."""

import json
import os
import signal
import socket
import tempfile
from pathlib import Path

from .answers import folded_stacks, row
from .paths import IN_GUEST, KHEAT, KHEATD
from .process import Process, run


def kheat(*arguments, **options):
    """Runs kheat to its end, with the options of `run`: it must exit with `status`, 0 by default."""
    return run(KHEAT, *arguments, **options)


class Daemon(Process):
    """kheatd on a socket and a state folder of its own. It accepts once the constructor returns.

    `config` is TOML text. `prefix` is a command to run kheatd through, such as setpriv. In a guest
    it records the whole system. Elsewhere it records only `pid`, by default the test's own process
    tree. Unless the test stops it, it must last until the end and then exit cleanly.
    """

    def __init__(self, *arguments, config="", pid=None, state_dir=None, prefix=(), wait=True,
                 program=KHEATD, **options):
        self._scratch = tempfile.TemporaryDirectory(prefix="kheatd-")
        self.folder = Path(self._scratch.name)
        self.folder.chmod(0o755)
        self.socket = self.folder / "socket"
        self.state_dir = Path(state_dir or self.folder / "state")
        self.state_dir.mkdir(exist_ok=True)
        self.config = self.folder / "kheat.toml"
        self.config.write_text(config)
        if pid is None and not IN_GUEST and "--replay" not in arguments:
            pid = os.getpid()
        scope = [] if pid is None else ["--pid", pid]
        super().__init__(*prefix, program, "--config", self.config, "--socket", self.socket,
                         "--state-dir", self.state_dir, *scope, *arguments, **options)
        self._must_last = wait
        if wait:
            try:
                self.wait_until(self.accepts, "kheatd to accept", interval=0.05)
            except BaseException:
                self._must_last = False
                self.close()
                raise

    def connect(self):
        """A raw connection to the socket."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.socket))
        except OSError:
            connection.close()
            raise
        return connection

    def accepts(self):
        try:
            self.connect().close()
        except OSError:
            return False
        return True

    def kheat(self, *arguments, **options):
        """Runs kheat against this daemon, and returns the completed process."""
        return kheat("--socket", self.socket, *arguments, **options)

    def json(self, *arguments, **options):
        """Runs kheat with --json against this daemon, and returns the parsed answer."""
        end = arguments.index("--") if "--" in arguments else len(arguments)
        return json.loads(self.kheat(*arguments[:end], "--json", *arguments[end:], **options).stdout)

    def stacks(self, *arguments):
        """The folded export, as pairs of [thread, root, ..., leaf] and a sample count."""
        return folded_stacks(self.kheat("export", "--format", "folded", *arguments).stdout)

    def catch_up(self):
        """Waits until all that has happened so far is in a window, and returns that window's end."""
        return self.json("top", "--for", "1s", "--limit", "1")["to"]

    def feature(self, name):
        return row({"rows": self.json("status")["features"]}, name)

    def counter(self, name):
        return self.json("status")["counters"][name]

    def wait(self, *arguments, **options):
        self._must_last = False
        return super().wait(*arguments, **options)

    def close(self):
        try:
            if self._must_last:
                lasted = self.running()
                self.send_signal(signal.SIGCONT)
                status = self.stop()
                if status != 0 or not lasted:
                    raise AssertionError(f"kheatd exited with {status}"
                                         f"{'' if lasted else ' during the test'}:\n{self.log()}")
        finally:
            super().close()
            self._scratch.cleanup()
