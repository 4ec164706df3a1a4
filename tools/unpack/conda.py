"""Packages from conda-forge, for what Debian lacks."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from .cache import SetupError, output_of


def install_from_conda(prefix: Path, packages: Sequence[str], with_dependencies: bool = True) -> None:
    if not shutil.which("micromamba"):
        raise SetupError(f"cannot get {' '.join(packages)} from conda-forge\ncause: micromamba is not installed\n"
                         "fix:   put micromamba on your PATH")
    output_of("micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix", prefix,
              *([] if with_dependencies else ["--no-deps"]), *packages)
