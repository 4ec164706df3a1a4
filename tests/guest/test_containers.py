"""Containers of real runtimes are named, also after they have gone, and so are the clients of btrfs and dm-crypt."""

import shutil
from pathlib import Path

from support import ARCH, KHEATD, Machine, Root, TestCase, disks, kheat, names, row, run, wait_for
from support.otlp import OtlpReceiver, otlp_push
from support.packages import DEB, ask, dpkg, prepare_for_services

MATRIX_ONLY = True
KERNELS = ["6.1", "6.12"]
ARCHITECTURES = [ARCH]
MACHINE = Machine(root=Root("bookworm", packages=(
    "apparmor", "btrfs-progs", "busybox-static", "containerd", "crun", "dbus", "docker.io", "e2fsprogs", "libcapstone4",
    "libdw1", "podman", "systemd-container", "util-linux")))

SPIN = ["/bin/busybox", "sh", "-c", "while :; do :; done"]
WRITE = ["/bin/busybox", "sh", "-c",
         "while :; do busybox dd if=/dev/zero of=/data/file bs=1M count=8 2>/dev/null; busybox sync; done"]


class Runtimes(TestCase):
    def setUp(self):
        self.tree = self.tmp / "tree"
        for folder in ("bin", "usr", "data"):
            (self.tree / folder).mkdir(parents=True)
        shutil.copy("/bin/busybox", self.tree / "bin")
        self.image = self.tmp / "image.tar"
        run("tar", "-C", self.tree, "-cf", self.image, ".")
        run("systemctl", "start", "dbus")
        self.kheatd = self.daemon()
        self.start = self.kheatd.catch_up()

    def in_memory(self, folder):
        """An overlay cannot be the base of another, and the guest's /var is one."""
        Path(folder).mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "tmpfs", folder)

    def top(self, by, *filters):
        return self.kheatd.json("top", "--since", self.start, "--limit", 0, "--by", by, *filters)

    def assertNamed(self, name, remove):
        wait_for(lambda: name in names(self.top("container", "--comm", "busybox", "--context", "user")), name)
        remove()
        file = self.tmp / "afterwards.kheat"
        self.kheatd.kheat("record", "--since", self.start, "-o", file)
        self.assertRegex(kheat("top", "--file", file, "--by", "container", "--comm", "busybox").stdout, rf"(?m) {name}$")
        self.assertEqual(names(self.top("container", "--comm", "busybox", "--context", "user")), [name])

    def assertServiceSees(self, name):
        """The unit's sandbox must leave the runtime's files in sight."""
        prepare_for_services()
        self.addCleanup(dpkg, "--purge", "kheat")
        dpkg("--install", DEB)
        wait_for(lambda: name in names(ask("top", "--for", "1s", "--by", "container")), f"{name} in the service")

    def test_docker_and_the_writeback_for_its_container(self):
        run("systemctl", "stop", "docker.socket", "docker")
        self.in_memory("/var/lib/other-docker")
        Path("/etc/docker").mkdir(exist_ok=True)
        Path("/etc/docker/daemon.json").write_text(
            '{"data-root": "/var/lib/other-docker", "bridge": "none", "iptables": false}')
        run("systemctl", "reset-failed")
        run("systemctl", "start", "docker", timeout=200)
        self.addCleanup(run, "systemctl", "stop", "docker.socket", "docker")
        run("docker", "import", self.image, "shell")
        self.module("loop")
        device, data = disks.loop_disk(self, "data"), self.tree / "data"
        run("mkfs.ext4", "-q", device)
        run("mount", device, data)
        self.addCleanup(run, "umount", data)
        run("docker", "run", "--detach", "--network=none", "--name=shop-db", f"--volume={data}:/data", "shell", *WRITE)
        wait_for(lambda: "shop-db (kernel threads)" in names(self.top("container")), "writeback")
        self.assertRegex(" ".join(names(self.top("process", "--container", "shop-db"))), r"kworker/\S+ \(for shop-db\)")
        self.assertNamed("shop-db", lambda: run("docker", "rm", "--force", "shop-db"))
        run("docker", "run", "--detach", "--network=none", "--name=shop-web", "shell", *SPIN)
        self.addCleanup(run, "docker", "rm", "--force", "shop-web")
        self.assertServiceSees("shop-web")

    def test_podman_with_and_without_its_storage(self):
        self.in_memory("/var/lib/containers")
        run("podman", "import", self.image, "shell")
        for name, source in (("web", ["shell"]), ("bare", ["--rootfs", self.tree])):
            self.start = self.kheatd.catch_up()
            run("podman", "run", "--detach", "--network=none", "--pull=never", f"--name={name}", *source, *SPIN)
            self.assertNamed(name, lambda: run("podman", "rm", "--force", "--time=0", name))

    def test_containerd(self):
        run("systemctl", "start", "containerd")
        run("ctr", "run", "--detach", "--null-io", "--rootfs", self.tree, "cache", *SPIN)
        self.assertNamed("cache", lambda: run("ctr", "task", "rm", "--force", "cache"))

    def test_push_names_the_container_and_its_pod(self):
        receiver = self.enterContext(OtlpReceiver())
        self.kheatd.config.write_text(otlp_push(receiver.url))
        run(KHEATD, "--reload", self.kheatd.pid)
        run("systemctl", "start", "containerd")
        container, pod = "0123456789abcdef" * 4, "1b2c3d4e-0000-4111-8222-333344445555"
        # As containerd sets a container up for a kubelet.
        annotations = [f"--annotation=io.kubernetes.cri.{each}"
                       for each in ("container-name=nginx", "sandbox-namespace=shop", "sandbox-name=web-0")]
        run("ctr", "run", "--detach", "--null-io", f"--cgroup=/kubepods/pod{pod}/{container}", *annotations,
            "--rootfs", self.tree, container, *SPIN)
        self.addCleanup(run, "ctr", "task", "rm", "--force", container)
        [labels, *_] = wait_for(lambda: [each.labels for each in receiver.samples if "container.name" in each.labels
                                         and each.labels.get("process.title") == "busybox"], "its profile")
        self.assertEqual({key: value for key, value in labels.items() if key.startswith(("container.", "k8s."))},
                         {"container.name": "nginx", "container.id": container, "k8s.container.name": "nginx",
                          "k8s.namespace.name": "shop", "k8s.pod.name": "web-0", "k8s.pod.uid": pod})

    def test_systemd_nspawn(self):
        machine = self.spawn("systemd-nspawn", "--register=no", "--machine=build-box", "--directory", self.tree, *SPIN)
        self.assertNamed("build-box", machine.close)

    def assertAllForWriter(self, device, function, *mount_options):
        disks.account_io(self)
        disks.keep_writing(self, "logs", device, *mount_options)
        working = ["--function", function, "--context", "kthread"]
        wait_for(lambda: "/logs (kernel threads)" in names(self.top("cgroup", *working)), function)
        self.start = self.kheatd.catch_up()
        top = wait_for(lambda: (answer := self.top("cgroup", *working))["matched"] >= 30 and answer, "more of it")
        # The file system's own blocks are the root's.
        self.assertShare(row(top, "/logs (kernel threads)")["self"], top["matched"], at_least=0.9)

    def test_btrfs_compresses_for_the_cgroup_that_wrote(self):
        self.module("loop")
        device = disks.loop_disk(self, "logs")
        run("mkfs.btrfs", "--quiet", device)
        self.assertAllForWriter(device, "zlib_deflate", "-o", "compress-force=zlib")

    def test_dm_crypt_encrypts_for_the_cgroup_that_wrote(self):
        self.module("loop")
        device = disks.encrypted(self, disks.loop_disk(self, "logs"))
        run("mkfs.ext4", "-q", "-E", "nodiscard,lazy_itable_init=0", device)
        self.assertAllForWriter(device, "crypt_convert*")
