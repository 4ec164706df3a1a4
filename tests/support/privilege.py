"""Sampling needs root."""

import os
import sys


def become_root():
    """Returns in a root process: unless this is one, it starts the script again through sudo."""
    if os.geteuid() == 0:
        return
    kept = [f"{name}={value}" for name, value in os.environ.items()
            if name.startswith("KHEAT_") or name.endswith("SAN_OPTIONS")]
    try:
        # -B: root must leave no files of its own in the checkout.
        os.execvp("sudo", ["sudo", "env", *kept, sys.executable, "-B", *sys.argv])
    except FileNotFoundError:
        sys.exit("error: sampling needs root, and sudo is not installed\nfix:   run this as root")
