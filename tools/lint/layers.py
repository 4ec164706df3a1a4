"""python3 -m lint.layers LAYERS FILE...: refuses an #include against the order of the layers.

A file may include its own library's files, those of the libraries that its CMakeLists.txt names,
and those that these pass on. LAYERS is the list that cmake/Layers.cmake writes. The files are
named from the root of the project, which is the current folder.
"""

import dataclasses
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PARSERS = "daemon/helper/parse/"
ARCH_FOLDERS = ("bpf/arch/", "daemon/arch/", PARSERS + "arch/")

# Headers that are the business of a few folders alone, whatever links what.
RESERVED = {
    r"<bpf/.*|\"bpf/\w+\.skel\.h": ("daemon/kernel/", "bpf/"),
    r"\"bpf/.*\.bpf\.h": ("bpf/",),
    # Other code reaches an architecture through the neutral header beside its folder.
    r"\"(?!bpf/arch/x86/instruction\.h).*/arch/\w+/.*": ARCH_FOLDERS,
    # The walker and the daemon share one decoder, which builds on every architecture.
    r"\"bpf/arch/x86/instruction\.h": (*ARCH_FOLDERS, "daemon/isa/x86/"),
    r"\"daemon/model/arch/.*": ("daemon/model/arch/", "daemon/model/frame_roles.cpp"),
    r"<sqlite3\.h": ("daemon/store/",),
    r"<curl/.*": ("daemon/post/", "daemon/helper/files/"),
    r"<(libelf\.h|gelf\.h|elfutils/.*|dwarf\.h|capstone.*|libiberty/.*|demangle\.h)": (PARSERS,),
    # sandboxed.h is how code that has privilege reaches a parser.
    rf"\"{PARSERS}(?!sandboxed\.h).*": (PARSERS,),
    r"<seccomp\.h": ("daemon/process/sandbox/",),
}


@dataclasses.dataclass
class Layer:
    folder: str
    public: list[str]
    private: list[str]


def read_layers(listing: str) -> dict[str, Layer]:
    layers = {}
    for line in listing.splitlines():
        name, folder, public, private = line.split(" ")
        layers[name] = Layer(folder + "/", public.split(";"), private.split(";"))
    return layers


def layer_of(path: str, layers: dict[str, Layer]) -> str | None:
    # Generated from proto/kheat/v1/.
    path = re.sub(r"^kheat/v1/", "proto/", path)
    around = [name for name, layer in layers.items() if path.startswith(layer.folder)]
    return max(around, key=lambda name: len(layers[name].folder)) if around else None


def passed_on(names: list[str], layers: dict[str, Layer]) -> set[str]:
    ours = set(names) & layers.keys()
    return ours.union(*(passed_on(layers[name].public, layers) for name in ours))


def faults_in(path: str, text: str, layers: dict[str, Layer]) -> Iterator[str]:
    own = layer_of(path, layers)
    if own is None:
        yield f"{path}: it is in no layer; call kheat_layer() in its folder's CMakeLists.txt"
        return
    allowed = passed_on([own, *layers[own].private], layers)
    for number, line in enumerate(text.splitlines(), 1):
        if not (found := re.match(r'\s*#\s*include\s*([<"][^>"]+)', line)):
            continue
        header = found[1][1:]
        for pattern, folders in RESERVED.items():
            if re.fullmatch(pattern, found[1]) and not path.startswith(folders):
                yield f"{path}:{number}: {header} is only for {' and '.join(folders)}"
        if found[1].startswith("<"):
            continue
        used = layer_of(header, layers)
        if used is None or ".." in header:
            yield f"{path}:{number}: name {header} by its path from the root, in a layer"
        elif used not in allowed:
            yield (f"{path}:{number}: {own} does not use {used}, so it cannot include {header}; "
                   "move what is needed to a layer below both, or pass it in")


def main() -> int:
    listing, *paths = sys.argv[1:]
    layers = read_layers(Path(listing).read_text())
    faults = [fault for path in paths for fault in faults_in(path, Path(path).read_text(), layers)]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
