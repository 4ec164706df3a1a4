"""Disks in a guest, and cgroups that keep writing to them, for the length of a test."""

from .incidents import CGROUPS
from .machine import overwritten
from .process import run, wait_for


def loop_disk(test, name):
    image = test.tmp / f"{name}.img"
    run("truncate", "--size", "200M", image)
    device = run("losetup", "--find", "--show", image).stdout.strip()
    test.addCleanup(run, "losetup", "--detach", device)
    return device


def encrypted(test, device):
    test.module("dm_crypt")
    run("dmsetup", "create", "--noudevsync", "vault", "--table", f"0 400000 crypt aes-xts-plain64 {'a1' * 16}{'b2' * 16} 0 {device} 0")
    test.addCleanup(run, "dmsetup", "remove", "--noudevsync", "--retry", "vault")
    run("dmsetup", "mknodes")
    return "/dev/mapper/vault"


def account_io(test):
    """The kernel follows dirty pages to their cgroup only with both controllers."""
    control = CGROUPS / "cgroup.subtree_control"
    missing = {"io", "memory"} - set(control.read_text().split())
    if missing:
        test.enterContext(overwritten(control, " ".join(f"+{name}" for name in missing),
                                      restored=" ".join(f"-{name}" for name in missing)))


def keep_writing(test, cgroup, device, *mount_options):
    """`sync -f` leaves the writing to the kernel's workers, where fsync would do it itself."""
    folder = test.tmp / cgroup
    folder.mkdir()
    run("mount", *mount_options, device, folder)
    test.addCleanup(wait_for, lambda: run("umount", folder, status=None).returncode == 0, "the disk to be free")
    (CGROUPS / cgroup).mkdir()
    test.addCleanup(wait_for, lambda: run("rmdir", CGROUPS / cgroup, status=None).returncode == 0, "the writer to end")
    test.spawn("sh", "-c", f"echo $$ >{CGROUPS / cgroup}/cgroup.procs; "
               f"while :; do dd if=/dev/zero of={folder}/file bs=1M count=8 conv=notrunc status=none; sync -f {folder}; done")
