"""The walker on real kernels, and names where mounts, namespaces and file systems get in the way."""

import ctypes
import os
import re
import struct
import sys
from pathlib import Path

from support import WORKLOADS, row, run
from support.user_code import ENDLESS_LOOP, TO_MAIN, UserCodeTest, user_stacks

JIT_IN_PYTHON = r"""
import ctypes, mmap, os
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(%r)
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
with open(f"/tmp/perf-{os.getpid()}.map", "w") as names:
    print(f"{address:x} 2 compiled_inside", file=names)
ctypes.CFUNCTYPE(None)(address)()
""" % ENDLESS_LOOP


class UserCode(UserCodeTest):
    def spinner(self, path, leaf):
        """A build that differs from the others only in its leaf's name, and not in its build-id."""
        path.parent.mkdir(exist_ok=True)
        path.write_bytes((WORKLOADS / "spin").read_bytes().replace(b"spin_leaf", leaf.encode()))
        path.chmod(0o755)
        return path

    def test_a_system_call_of_a_stripped_program_has_a_whole_stack(self):
        dd = self.spawn("dd", "if=/dev/zero", "of=/dev/null", "bs=64k")
        self.wait_for_stack(dd.pid, "__libc_start_main;.*;read$")
        stacks = user_stacks(self.kheatd.stacks("--for", "500ms", "--pid", dd.pid, "--context", "syscall"))
        self.assertMostly(stacks, r"^dd\+0x\w+;__libc_start_main;.*;(read|write)$", at_least=0.95)

    def test_each_mount_namespace_has_its_own_file_at_one_path(self):
        outside = self.spinner(self.tmp / "program", "leaf_host")
        inside = self.spinner(self.tmp / "other", "leaf_bind")
        host = self.spawn(outside)
        contained = self.spawn("unshare", "--mount", "sh", "-c",
                               f"mount --bind {inside} {outside} && exec {outside}")
        for process, own, other in (host, "host", "bind"), (contained, "bind", "host"):
            self.wait_for_stack(process.pid, f"^{TO_MAIN};.*leaf_{own}$")
            self.assertNever(user_stacks(self.past("--pid", process.pid)), f"leaf_{other}")

    def test_a_program_in_an_overlay_is_named_also_once_copied_up(self):
        run("modprobe", "overlay")
        for folder in "upper", "work", "merged":
            (self.tmp / folder).mkdir()
        self.spinner(self.tmp / "lower/program", "leaf_over")
        for prepare in "true", "touch merged/program":
            with self.spawn("unshare", "--mount", "sh", "-c",
                            "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged"
                            f" && {prepare} && exec merged/program", cwd=self.tmp) as process:
                self.wait_for_stack(process.pid, f"^{TO_MAIN};.*leaf_over$")

    def test_a_perf_map_is_read_in_its_container_under_its_own_pid(self):
        self.spawn("unshare", "--mount", "--pid", "--fork", "sh", "-c",
                   f'mount -t tmpfs none /tmp && exec {sys.executable} -IS -c "$0"', JIT_IN_PYTHON)
        self.wait_for_stack(None, ";compiled_inside$")

    def test_a_debug_file_is_found_by_build_id(self):
        program = self.spinner(self.tmp / "program", "leaf_kept")
        build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
        debug_file = Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
        debug_file.parent.mkdir(parents=True, exist_ok=True)
        self.addCleanup(debug_file.unlink)
        run("objcopy", "--only-keep-debug", program, debug_file)
        run("strip", program)
        self.wait_for_stack(self.spawn(program).pid, f"^{TO_MAIN};.*leaf_kept$")

    def test_a_file_that_never_opens_costs_only_its_own_names(self):
        """fanotify holds the daemon's open for a permission that never comes."""
        close_on_exec, class_content, mark_add, open_permission, allow = 1, 4, 1, 0x10000, 1
        libc = ctypes.CDLL(None, use_errno=True)
        program = self.spinner(self.tmp / "held", "leaf_held")
        with open(libc.fanotify_init(class_content | close_on_exec, os.O_RDONLY), "r+b", 0) as gate:
            self.assertEqual(libc.fanotify_mark(gate.fileno(), mark_add,
                                                ctypes.c_uint64(open_permission), -1, bytes(program)), 0)
            held = self.spawn("sh", "-c", f"exec {program}")
            # Only the first open, that of the exec, is allowed.
            opened, _ = struct.unpack("16xii", gate.read(24))
            gate.write(struct.pack("iI", opened, allow))
            os.close(opened)

            self.wait_for_stack(held.pid, r"^\[truncated\];held\+0x\w+$")
            free = self.spawn(self.spinner(self.tmp / "free", "leaf_free"))
            self.wait_for_stack(free.pid, f"^{TO_MAIN};.*leaf_free$")
            self.assertNever(user_stacks(self.past("--pid", held.pid)), "leaf")

    def test_a_cgroup_is_known_by_its_path(self):
        cgroup = Path("/sys/fs/cgroup/shop.slice/till.service")
        cgroup.mkdir(parents=True)
        self.addCleanup(run, "rmdir", cgroup, cgroup.parent)
        spinner = self.workload("spin")
        (cgroup / "cgroup.procs").write_text(str(spinner.pid))
        top = self.kheatd.json("top", "--for", "500ms", "--by", "cgroup", "--cgroup", "/shop.slice/*")
        self.assertGreater(row(top, "till.service")["self"], 0)
