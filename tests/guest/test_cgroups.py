"""Containers and services on hosts with cgroup v1, alone or beside v2."""

from pathlib import Path

from support import TestCase, names, row, run, wait_for

CONTAINER = "a1" * 32
OPTIONS = {"systemd": "none,name=systemd", "cpu,cpuacct": "cpu,cpuacct", "pids": "pids"}
ROOT = Path("/sys/fs/cgroup")


class CgroupV1(TestCase):
    def mount(self, kind, path, *options):
        path.mkdir(exist_ok=True)
        run("mount", "-t", kind, *options, kind, path)
        self.addCleanup(run, "umount", path)

    def boot_with(self, *hierarchies):
        self.mount("tmpfs", ROOT)
        for name in hierarchies:
            if name == "unified":
                self.mount("cgroup2", ROOT / name)
            else:
                self.mount("cgroup", ROOT / name, "-o", OPTIONS[name])

    def spinner_in(self, cgroups):
        """`cgroups` maps hierarchies to paths."""
        folders = [ROOT / hierarchy / path for hierarchy, path in cgroups.items()]
        for folder in folders:
            for each in [*reversed(folder.parents), folder]:
                if not each.exists():
                    each.mkdir()
                    self.addCleanup(each.rmdir)
        spinner = self.workload("spin", cpu=1)
        for folder in folders:
            (folder / "cgroup.procs").write_text(str(spinner.pid))
        return spinner

    def cgroups_of(self, daemon, *processes):
        start = daemon.catch_up()
        end = daemon.catch_up()
        return [names(daemon.json("top", "--since", start, "--until", end, "--by", "cgroup",
                                  "--context", "user", "--pid", process.pid))
                for process in processes]

    def test_hybrid_host_shows_containers_of_v1_and_services_of_either(self):
        self.boot_with("unified", "cpu,cpuacct", "systemd")
        daemon = self.daemon(cpu=0)
        container = self.spinner_in({"unified": "system.slice/containerd.service",
                                     "cpu,cpuacct": f"docker/{CONTAINER}", "systemd": f"docker/{CONTAINER}"})
        service = self.spinner_in({"cpu,cpuacct": "system.slice", "systemd": "system.slice/till.service"})
        only_v2 = self.spinner_in({"unified": "shop"})
        self.assertEqual(self.cgroups_of(daemon, container, service, only_v2),
                         [[f"docker:{CONTAINER[:12]}"], ["till.service"], ["/shop"]])
        waits = daemon.json("latency", "--all", "--for", "1s", "--by", "process", "--cgroup", "docker")
        self.assertEqual({each["pid"] for each in waits["rows"]}, {container.pid})

    def test_host_with_only_controllers_shows_a_container_even_without_file_handles(self):
        self.boot_with("pids", "cpu,cpuacct")
        daemon = self.daemon(cpu=0, prefix=["setpriv", "--bounding-set", "-dac_read_search"])
        self.spinner_in({"cpu,cpuacct": f"docker/{CONTAINER}", "pids": "elsewhere"})
        top = daemon.json("top", "--for", "1s", "--by", "cgroup", "--cgroup", "docker", "--context", "user")
        self.assertEqual(row(top, f"docker:{CONTAINER[:12]}")["self"], top["matched"])
        self.assertGreater(top["matched"], 0)

    def test_host_without_cgroups_says_so_and_refuses_the_filter(self):
        self.boot_with()
        daemon = self.daemon()
        wait_for(lambda: "no cgroup hierarchy" in daemon.kheat("status").stdout, "the reason in status")
        self.assertIn("mount -t cgroup2", daemon.kheat("top", "--cgroup", "cron", status=2).stderr)
