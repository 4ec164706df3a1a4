"""python3 -m unpack ARCHITECTURE: prints the folder of its sysroot, which is made on first use."""

import sys

from .cache import SetupError
from .roots import sysroot

try:
    print(sysroot(sys.argv[1]))
except SetupError as error:
    sys.exit(f"error: {error}")
