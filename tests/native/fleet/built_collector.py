"""The real OpenTelemetry Collector, built from the sources in Debian sid. It takes some minutes, once."""

import shutil
import sys
from pathlib import Path

from support import ROOT

sys.path.append(str(ROOT / "tools"))

from unpack.apt import private_apt  # noqa: E402
from unpack.cache import CACHE, cached, digest, output_of  # noqa: E402

MAIN = Path(__file__).with_name("collector.go")
PACKAGE = "golang-opentelemetry-collector-dev"


def build(folder):
    root = folder / "root"
    with private_apt("amd64", "sid") as apt:
        apt.unpack_with_dependencies([PACKAGE, "golang-go"], root)
    [go] = root.glob("usr/lib/go-*")
    output_of("env", f"GOROOT={go}", f"GOPATH={root}/usr/share/gocode", f"GOCACHE={root}/cache", "GO111MODULE=off",
              "CGO_ENABLED=0", go / "bin/go", "build", "-gcflags=all=-N -l", "-ldflags=-s -w",
              "-o", folder / "otelcol", MAIN)
    changes = output_of("zcat", root / "usr/share/doc" / PACKAGE / "changelog.Debian.gz")
    (folder / "version").write_text(changes.split()[1].strip("()"))
    shutil.rmtree(root)


def built_collector():
    """The program, and Debian's version of it."""
    folder = cached(CACHE / f"otelcol-{digest(MAIN.read_text())}", build)
    return folder / "otelcol", (folder / "version").read_text()
