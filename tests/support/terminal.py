"""A real terminal: a shell in a tmux server of its own."""

import os
import shlex
import tempfile

from .process import run, wait_for


class Terminal:
    def __init__(self, width=80, height=24):
        self._folder = tempfile.TemporaryDirectory(prefix="kheat-tmux-")
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PS1": "$ ", "SHELL": "/bin/sh"}
        self._tmux("-f", "/dev/null", "start-server", ";", "set", "-g", "status", "off", ";",
                   "set", "-s", "escape-time", "0", ";",
                   "new-session", "-d", "-x", width, "-y", height, "exec /bin/sh", env=environment)
        self.wait_for("$")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")
        self._folder.cleanup()

    def _tmux(self, *arguments, **options):
        return run("tmux", "-u", "-S", f"{self._folder.name}/socket", *arguments, **options).stdout

    def start(self, *command):
        """Types a command at the shell. When it ends, the screen shows "status=N"."""
        self.type(shlex.join(map(str, command)) + "; echo status=$?")
        self.press("Enter")

    def type(self, text):
        self._tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        """Keys by their names in tmux, such as Enter, Escape, Down and C-c."""
        self._tmux("send-keys", *keys)

    def resize(self, width, height):
        self._tmux("resize-window", "-x", width, "-y", height)

    def screen(self, colours=False):
        return self._tmux("capture-pane", "-p", *(["-e", "-N"] if colours else []))

    def state(self, name):
        """One of tmux's format variables, such as alternate_on."""
        return self._tmux("display-message", "-p", f"#{{{name}}}").strip()

    def wait_until(self, condition, what):
        """Waits for a screen that meets the condition, and returns it."""
        try:
            return wait_for(lambda: condition(screen := self.screen()) and screen, what, interval=0.03)
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen is:\n{self.screen()}") from None

    def wait_for(self, *texts):
        return self.wait_until(lambda screen: all(text in screen for text in texts), f"{texts}")
