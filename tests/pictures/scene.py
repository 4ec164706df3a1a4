"""What the pictures show. It runs in a guest, and leaves its results in GUEST_OUT/pictures.

A server and file churn on ext4 over zram run throughout. Part-way, a module is loaded that takes
most of a CPU and raises an alert.
"""

import contextlib
import os
import shutil
import socket
import time

from support import GUEST_OUT, KHEAT, WORKLOADS, Daemon, Module, Process, run
from support.terminal import Terminal

OUT = GUEST_OUT / "pictures"
RULE = '[[alert]]\nname = "hot-module"\nmodule = "via_*"\nabove = "25%"\nfor = "3s"\n'
CHURN = """
import os, shutil
data = open("/usr/bin/python3", "rb").read(1 << 15)
open("/proc/self/comm", "w").write("backup")
while True:
    os.mkdir("/mnt/files")
    for number in range(50):
        with open(f"/mnt/files/{number}", "wb", buffering=0) as file:
            file.write(data)
    os.sync()
    shutil.rmtree("/mnt/files")
"""


def mount_scratch_disk():
    run("sh", "-ec", "modprobe zram; modprobe ext4; echo 64M >/sys/block/zram0/disksize; "
        "mkfs.ext4 -q /dev/zram0; mkdir -p /mnt; mount /dev/zram0 /mnt")


def capture_terminal(daemon):
    with Terminal(width=100, height=26) as terminal:
        terminal.start(KHEAT, "--socket", daemon.socket, "top")
        # Long enough for the last 10 s to hold nothing of tmux's own start.
        time.sleep(14)
        screen = terminal.screen(colours=True)
    assert "ALERT" in screen, screen
    (OUT / "terminal.txt").write_text(screen)


def main():
    socket.sethostname("guest")
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    mount_scratch_disk()
    # The other CPU is the hot module's alone.
    os.sched_setaffinity(0, {0})
    with Daemon(config=RULE) as daemon, contextlib.ExitStack() as load:
        load.enter_context(Process("nice", "-n", 19, WORKLOADS / "mixed", 1))
        load.enter_context(Process("nice", "-n", 15, "python3", "-c", CHURN))
        start = daemon.catch_up()
        time.sleep(12)
        quiet_until = daemon.catch_up()
        time.sleep(2)
        hot_from = daemon.catch_up()
        with Module("via_core", cpu=1):
            capture_terminal(daemon)
        time.sleep(3)
        end = daemon.catch_up()
        load.close()
        daemon.kheat("export", "--since", start, "--until", end, "-o", OUT / "report.html")
        daemon.kheat("record", "--since", start, "--until", quiet_until, "-o", OUT / "quiet.kheat")
        daemon.kheat("record", "--since", hot_from, "--until", end, "-o", OUT / "hot.kheat")


main()
