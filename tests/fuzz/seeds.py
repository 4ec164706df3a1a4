"""The inputs that each fuzzer starts from. Each generator has an entry's name, and takes an empty folder."""

import ctypes
import gzip
import json
import lzma
import platform
import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
ID = "a" * 64

# Has the symbols by which runtimes are recognised, a call through the PLT, and an inlined function.
PROGRAM = """
#include <stdio.h>
const unsigned long Py_Version = 0x030b02f0;
char _PyRuntime[64] = "xdebugpy";
void *gHotSpotVMStructs = " JRE (17.0.15+6)";
int v8dbg_off_fp_function = -16;
int _PyEval_EvalFrameDefault(int count) { char text[count]; return puts(fgets(text, count, stdin)); }
static inline __attribute__((always_inline)) int twice(int count) { return 2 * _PyEval_EvalFrameDefault(count); }
int main(int count, char** words) { return twice(count) + puts(words[0]); }
"""


def _encoded(schema, message, text):
    return subprocess.check_output(["protoc", "-I", ROOT / "proto", f"kheat/v1/{schema}.proto",
                                    f"--encode=kheat.{message}"], input=text.encode())


def _compiled(folder, *options):
    subprocess.run(["gcc", "-O2", "-fPIC", "-shared", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16", *options,
                    "-xc", "-", "-o", folder / "program"], input=PROGRAM, text=True, check=True)
    return (folder / "program").read_bytes()


def _from_docs(pattern):
    return [found for page in sorted(ROOT.glob("docs/**/*.md")) for found in re.findall(pattern, page.read_text())]


def block(_):
    """The blocks of the committed recordings, as they are and as a kind and a payload.

    Bit 3 of the kind stands for version 1.
    """
    for recording in FIXTURES.glob("formats/*/*.kheat"):
        rest = recording.read_bytes()[12:]
        while rest:
            end = 48 + struct.unpack_from("<I", rest, 36)[0]
            yield rest[:end]
            yield bytes([rest[6] | (rest[4] == 1) << 3]) + subprocess.check_output(["zstd", "-d"], input=rest[48:end])
            rest = rest[end:]


def socket(_):
    bodies = [_encoded("envelope", "v1.Envelope", text) for text in [
        "hello { protocol: 1 }", 'id: 1 request { type: "kheat.v1.TopRequest" body: "" }',
        "id: 1 finish {}", "id: 1 cancel {}"]]
    yield b"\x09" + b"".join(struct.pack(">I", len(body)) + body for body in bodies)


def perf_data(folder):
    """Short recordings of each kind, by the installed perf."""
    path = folder / "seed.data"
    for options in (["-g"], ["-z", "-g"], ["--call-graph", "dwarf,256"], ["-e", "{cpu-clock,page-faults}:S"],
                    ["-e", "page-faults/period=20/,cpu-clock", "-d", "-I", "--all-cgroups", "--buildid-mmap"]):
        for output in path, "-":
            piped = subprocess.check_output(["perf", "record", "-q", "-N", "-F", "999", *options, "-o", output, "--",
                                             "sh", "-c", "ls / | wc >/dev/null"])
            yield piped or path.read_bytes()


def elf(folder):
    yield _compiled(folder)
    yield _compiled(folder, "-c", "-ffunction-sections")
    yield _compiled(folder, "-g1", "-gz", "-fno-asynchronous-unwind-tables")
    yield _compiled(folder, "-s", "-fno-asynchronous-unwind-tables")
    # Go's table, with a header, a name, frame sizes, a list of one function, and that function.
    unit = 1 if platform.machine() == "x86_64" else 4
    (folder / "table").write_bytes(
        struct.pack("<IHBB8Q", 0xfffffff1, 0, unit, 8, 1, 0, 0x600, 72, 0, 0, 88, 96) + b"runtime.mcall\0\0\0"
        + bytes([0, 2, 4, 16, 8, 0, 0, 0]) + struct.pack("<4I", 0, 16, 64, 0) + struct.pack("<5I24x", 0, 0, 0, 0, 1))
    subprocess.run(["objcopy", "--add-section=.gopclntab=table", "--add-section=.go.buildinfo=table", "program"],
                   cwd=folder, check=True)
    yield (folder / "program").read_bytes()


def dwarf(folder):
    for version in 4, 5:
        yield _compiled(folder, f"-gdwarf-{version}")


def index(_):
    version = re.findall(r"kIndexVersion = (\d+)", (ROOT / "daemon/helper/protocol/file_index.h").read_text())[0]
    sections = [struct.pack("<3Q", 0, 64, 0x1000), struct.pack("<QII", 0x1000, 64, 1), b"", b"ab12", b"\0main\0",
                b"\1" + bytes(12)]
    yield struct.pack("<9Q", int(version), 0, 0, *map(len, sections)) + b"".join(sections)


def compressed(_):
    text = PROGRAM.encode()
    yield from (gzip.compress(text), zlib.compress(text), lzma.compress(text, preset=0))
    yield subprocess.check_output(["zstd"], input=text)


def demangle(_):
    yield from re.findall(r'"(_[RZ][^"]+)"', (ROOT / "tests/unit/helper_parse/user_names_test.cpp").read_text())
    yield from (f"_RINvCs1_1c1fK{value}E" for value in ("Re616263_", "c61_", "Aj1_j2_E", "VNtB2_1SS1aj1_E", "lnff_"))


def perf_map(_):
    yield "7f0000001000 40 JS:*main app.js:1\n0x2000 0x10 py::run\n"


def frame_tracers(folder):
    _compiled(folder)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", "program", "text"], cwd=folder, check=True)
    yield (folder / "text").read_bytes()
    yield bytes.fromhex("55 4889e5 6a24 4883ec08 488b6d00 4883c418 52 ff742408 415a 4989e0 492be2 7cfd c9 ffe1")


def instructions(folder):
    yield from frame_tracers(folder)
    # arm64: a frame, adrp and add, a literal, a call, a wide number and a return.
    yield struct.pack("<10I", 0xd503233f, 0xa9bf7bfd, 0x910003fd, 0x90000020, 0x91004000, 0x58000041, 0x94000100,
                      0xd2e00021, 0xa8c17bfd, 0xd65f03c0)


def stored_code(_):
    for architecture, code in ("x86_64", r"\x55\xe8\0\0\0\0\xeb\xf9\xc3"), ("aarch64", r"\0\0\0\x94\xc0\x03\x5f\xd6"):
        yield _encoded("stored_code", "v1.StoredCode", f"""architecture: "{architecture}" code: "{code}"
            references {{ at: 2 name: "f" }} lines {{ offset: 1 file: "a.c" line: 3 text: "f();" }}""")


def python(_):
    """A code object of this interpreter, with what it points to, at new addresses. The last byte is the version."""
    code = compile("def pétrir():\n    while True:\n        yield 1", "揉む.py", "exec").co_consts[0]
    sizes = {id(each): sys.getsizeof(each) for each in (code, code.co_name, code.co_filename, code.co_linetable)}
    for kind in type(code), str, bytes:
        sizes[id(kind)] = 32
        sizes[ctypes.c_uint64.from_address(id(kind) + 24).value] = 8  # its name
    places = {address: 32 + 320 * number for number, address in enumerate(sizes)}
    memory = struct.pack("<4Q", places[id(code)], 0, 0, 0)
    for address, size in sizes.items():
        words = struct.unpack("<40Q", ctypes.string_at(address, size).ljust(320, b"\0"))
        memory += struct.pack("<40Q", *(places.get(word, word) for word in words))
    yield memory + bytes([sys.version_info.minor - 9])
    yield from (code.co_linetable + bytes([version]) for version in range(6))


def java_tables(_):
    yield bytes([2, 4, 5, 9, 8, 0, 1, 3, 5, 2, 7, 0xff, 4, 6, 0])


def _small_addresses():
    """Memory in which every word points to another, and then a layout of zeros."""
    for tag in 0, 1:
        yield struct.pack("<64Q", *(8 * (number * 7 % 61) + tag for number in range(1, 65))) + bytes(1024)


def java_memory(_):
    return _small_addresses()


def v8_tables(_):
    return map(bytes.fromhex, ["012c0a08028080808010", "0e000404010a000000250106020000 0e0f04042f0103040000 0f",
                               "00000000020000009100000000000000 1000000020036100"])


def v8_memory(_):
    yield from _small_addresses()
    # The address of a string, its map, and the string, in each of the forms that V8 has.
    for form in 0x28, 0x20, 0x21, 0x25, 0x2a, 0x2b:
        yield struct.pack("<12Q", 25, 0, form << 32, 9, 8 << 32, 73, 73, 0, 0x28 << 32, 57, 4 << 32, 0x64636261)


def helper_messages(_):
    """An id, the number of a kind of message, and then zeros."""
    return (struct.pack("<QI", 1, kind) + bytes(size) for kind in range(11) for size in range(0, 100, 4))


def config(_):
    yield from _from_docs(r"(?s)```toml\n(.*?)```")
    yield (ROOT / "systemd/kheatd.toml").read_text()


def events(_):
    for names in ["cs,{cycles:u,r01c2}", "cpu/event=0xc2,umask=1/k", "cpu/mem-loads/,LLC-loads", "skb:kfree_skb",
                  "branch-misses/period=5003/", "syscalls:sys_enter_openat"]:
        yield f"{names}\nconfig:0-7,32-35\nconfig1:8-15\nevent=0xcd,umask=0x1\n4\n0-3"


def kvm_format(_):
    yield (FIXTURES / "kvm_exit.format").read_bytes()


def cgroup_path(_):
    pod = "kubepods-burstable-pod1b2c3d4e_0000_4111_8222_333344445555.slice"
    return [f"/system.slice/docker-{ID}.scope", f"/kubepods.slice/{pod}/crio-{ID}.scope", f"/{pod}:cri-containerd:{ID}",
            f"/libpod_parent/{ID}/libpod-{ID}", "/lxc.payload.web", r"/machine.slice/machine-qemu\x2d3\x2ddb.scope",
            "/machine.slice/systemd-nspawn@web.service/payload"]


def container_file(_):
    annotations = {f"io.kubernetes.cri.{key}": "web" for key in ("container-name", "sandbox-name", "sandbox-namespace")}
    files = [json.dumps({"Name": "/k8s_app_web_shop_1_0"}), json.dumps([{"id": ID, "names": ["web"]}]),
             json.dumps({"annotations": annotations}), f"conmon\0-c\0{ID}\0-n\0web\0", "2 (conmon) S 2"]
    return (chr(number) + text for number, text in enumerate(files))


def kernel_lists(_):
    symbols = ["_stext", "ext4_read", "ext4_write", "tcp_ack", "__lock_text_start", "_raw_spin_lock", "_etext"]
    yield "".join(f"ffffffff81000{number * 64:03x} T {name}\n" for number, name in enumerate(symbols)) + (
        'ffffffffc0000000 t xfs_read\t[xfs]\nfs/ext4/file.c:12 [ext4]ext4_read =_ "format"\n'
        "kernel/fs/ext4/ext4.ko\nkernel/fs/xfs/xfs.ko.xz: kernel/lib/libcrc32c.ko.xz\n")


def bug_table(_):
    names = b"src/kernel/exit.c".ljust(32, b"\0") + b"src/arch/x86/../mm/./a.c".ljust(224, b"\0")
    yield names + struct.pack("<QQQ", 0x1010, 0x2000, 0) + struct.pack("<QQQ", 0x1020, 0x2020, 0)
    yield names + struct.pack("<iiI", -0x1000, -260, 0) + struct.pack("<iiI", -0x1000, -240, 0)


def host_counters(_):
    yield "intr 5 0\nctxt 70\nprocesses 9\nsome avg10=0.00 total=120\nfull avg10=0.00 total=30\n"


def url(_):
    return ["https://me:pw@example.org:4318/v1/profiles?key=s3cret%20x#a", "smtp://[::1]:25", "HTTP://localhost"]


def mail(_):
    return ["ops@example.org\nhot module\n.\n", '"On call, Zoë" <ops@example.org>\n' + "très long " * 120]


def reply(_):
    return [b"200\n\x0a\x08\x08\x02\x12\x04late", b"503\n\x12\x04busy", "200\n<html>", "401\nno s3cret-token",
            '200\n{"partialSuccess": {"rejectedProfiles": "2"}}', '429\n{"message": "slow", "retry_after": 1.5}',
            '400\n{"error": {"message": "no"}, "errors": ["a", "b"]}']


def push_queue(_):
    yield _encoded("stored_push", "stored.PushQueue", """key: 1 read_until_unix_ns: 9
        batches { from_unix_ns: 1 to_unix_ns: 9 body: "x" plain_bytes: 1 }""")


def damaged_database(_):
    whole = (FIXTURES / "released/0.1.0/state/history.db").read_bytes()
    return (whole[:4096] + whole[at:at + 8192] for at in range(4096, len(whole), 65536))


def command_line(_):
    return (line.replace(" ", "\n") for line in _from_docs(r"kheat ([a-z][^`#|\n]*--[^`#|\n]*)"))


def quantity(_):
    return ["1h30m", "10 min ago", "1.5 hours", "3am", "yesterday 03:00", "Dec 25 2026", "25/12/2026", "@1798167600",
            "2026-12-25T03:00:00.5+01:00", "monday..noon", "03:00+5m", "1,500", "0-3,8", "[::]:9477", "localhost:80"]


def http_request(_):
    for target in ["/summary?token=0123456789abcdef&from=1&to=2&option=--module%3Dxfs&option=--cpu=0-3&thread=1/2",
                   "http://db1/a%ff/../b?last=60000&process=a*+b&option=--event=cs"]:
        yield f"{target}\nBearer 0123456789abcdef\nlocalhost:9478\nhttp://localhost:9478"
