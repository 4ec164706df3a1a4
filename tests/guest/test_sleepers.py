"""The walk of threads that were asleep before tracing stays away from memory that could hold it up."""

from pathlib import Path

from support import WORKLOADS, Module, TestCase, run, wait_for
from support.user_code import matching, user_stacks

MATRIX_ONLY = True


class Sleepers(TestCase):
    def sleeper(self, file_system=None):
        path = []
        if file_system:
            folder = self.tmp / file_system
            folder.mkdir()
            run("mount", "-t", file_system, "none", folder)
            self.addCleanup(run, "umount", folder)
            path = [folder / "stack"]
        process = self.spawn(WORKLOADS / "odd_stack", *path)
        process.wait_for_log("ready")
        return process

    def test_a_locked_process_and_memory_that_a_server_supplies_are_left_alone(self):
        self.enterContext(Module("locker"))
        locked = self.spawn("sh", "-c", "echo mmap > /proc/locker")
        wait_for(lambda: "locker_hold_mappings" in Path(f"/proc/{locked.pid}/stack").read_text(), "the lock")
        # Like a network file system, ramfs has no device and is not known to be local.
        refused = [locked, self.sleeper(), self.sleeper("ramfs")]
        # Threads are walked in order of pid, so a walk that hung would never come to this one.
        plain = self.sleeper("tmpfs")
        daemon = self.daemon("--frequency", 11, config='[trace]\nalways = ["latency"]')

        def stacks_of(process):
            return daemon.stacks("--off-cpu", "--all", "--for", "1s", "--pid", process.pid)

        daemon.wait_until(lambda: matching(user_stacks(stacks_of(plain)), ";on_odd_stack;"), "the plain stack")
        for process in refused:
            stacks = stacks_of(process)
            self.assertTrue(stacks)
            self.assertEqual(matching(user_stacks(stacks), "on_odd_stack|__libc_start_main"), 0, stacks)
