"""`kheat web`, and generated history for it to show."""

import json
import subprocess
import urllib.parse
from datetime import datetime

from .paths import BUILD, KHEAT
from .process import Process, run


class Web(Process):
    """`kheat web` with these arguments. `address` is what it prints. It must exit cleanly."""

    def __init__(self, *arguments, program=KHEAT, **options):
        super().__init__(program, "web", *arguments, stdout=subprocess.PIPE, text=True, **options)
        self.address = self.popen.stdout.readline().strip()
        if not self.address:
            log = self.log()
            super().close()
            raise AssertionError(f"kheat web printed no address:\n{log}")
        parts = urllib.parse.urlsplit(self.address)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")

    def close(self):
        try:
            if self in Process.unclosed and (status := self.stop()) != 0:
                raise AssertionError(f"kheat web exited with {status}:\n{self.log()}")
        finally:
            super().close()


def make_history(state_dir, size):
    """Runs tests/history/make_history.cpp. Gives the start and end of "all", "incident" and "outage"."""
    story = json.loads(run(BUILD / "tests/make_history", state_dir, size, timeout=600).stdout)
    return {name: tuple(map(datetime.fromisoformat, ends)) for name, ends in story.items()}
