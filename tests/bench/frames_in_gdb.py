"""Runs inside gdb, for bench_user_stacks.py: compares kheat's frames with gdb's, address by address.

It stops the program at an arbitrary instruction, notes gdb's stack, and pins the thread there with
a jump to itself. kheat, which samples only running code, then sees that very stack.
"""

import collections
import gzip
import os
import subprocess

import gdb

KHEAT = [os.environ["KHEAT"], "export", "--format", "pprof", "--for", "50ms", "--user"]


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def message(data):
    """A protobuf message of numbers and bytes, as lists by field number."""
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[key >> 3].append(value)
    return fields


def packed(data):
    at = 0
    while at < len(data):
        value, at = varint(data, at)
        yield value


def kheat_stacks(pid):
    """Each as pairs of a file and an address in it, leaf first."""
    export = subprocess.run([*KHEAT, "--pid", str(pid)], capture_output=True, check=True).stdout
    profile = message(gzip.decompress(export))
    files = {each[1][0]: (profile[6][each[5][0]].decode(), sum(each[2]))
             for each in map(message, profile[3])}
    places = {}
    for each in map(message, profile[4]):
        path, start = files.get(sum(each[2]), ("", 0))
        places[each[1][0]] = path, sum(each[3]) - start
    return [[places[place] for place in packed(message(sample)[1][0])] for sample in profile[2]]


def place_of(pid, address):
    with open(f"/proc/{pid}/maps") as maps:
        lines = [line.split() for line in maps]
    ranges = [([int(end, 16) for end in line[0].split("-")], line[-1]) for line in lines]
    path = next(path for (start, end), path in ranges if start <= address < end)
    base = next(start for (start, _), other in ranges if other == path)
    return path, address - (base if base >> 32 else 0)  # only fixed executables lie that low


def gdb_stack(pid):
    stack, frame = [], gdb.newest_frame()
    while frame:
        stack.append(place_of(pid, frame.pc()))
        frame = frame.older()
    return stack


def run_for(pid, seconds):
    with subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -INT {pid}"]):
        gdb.execute("continue")


def agrees_here(inferior):
    """None if the thread waits in a system call."""
    pc = gdb.newest_frame().pc()
    if int(gdb.parse_and_eval("$orig_rax")) >= 0:
        return None
    expected = gdb_stack(inferior.pid)
    saved = inferior.read_memory(pc, 2)
    inferior.write_memory(pc, b"\xeb\xfe")
    gdb.execute("set scheduler-locking on")
    for _ in range(3):  # the first sample in a file only asks for its table
        if os.fork() == 0:
            agrees = False
            try:
                agrees = expected in kheat_stacks(inferior.pid)
            finally:
                os.write(TELL, b"y" if agrees else b"n")
                os.system(f"kill -INT {inferior.pid}")
                os._exit(0)
        gdb.execute("continue")
        if agrees := os.read(HEAR, 1) == b"y":
            break
    gdb.execute("set scheduler-locking off")
    inferior.write_memory(pc, saved)
    print(f"compared {len(expected)} frames: {'same' if agrees else f'different from {expected}'}")
    return agrees


HEAR, TELL = os.pipe()
for setting in "backtrace past-main on", "backtrace past-entry on":
    gdb.execute(f"set {setting}")
gdb.execute("starti")
program = gdb.selected_inferior()
run_for(program.pid, 0.3)
for _ in range(int(os.environ["POINTS"])):
    while True:
        max(program.threads(), key=lambda thread: thread.num).switch()
        compared = agrees_here(program) is not None
        run_for(program.pid, 0.02)
        if compared:
            break
