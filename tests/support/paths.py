"""Where things are. The paths are the same on the host and in a guest."""

import os
import platform
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KHEAT_BUILD_DIR") or ROOT / "build").absolute()
KHEAT = Path(os.environ.get("KHEAT_TEST_CLIENT") or BUILD / "bin/kheat")
KHEATD = Path(os.environ.get("KHEAT_TEST_DAEMON") or BUILD / "bin/kheatd")
KHEAT_HELPER = KHEATD.with_name("kheat-helper")
WORKLOADS = BUILD / "workloads"

# The only folder of the host that a guest can write to.
GUEST_OUT = ROOT / "build/guest-out"

# As Debian names it: "amd64" or "arm64".
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]

IN_GUEST = "KHEAT_IN_GUEST" in os.environ
