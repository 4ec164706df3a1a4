"""kheatd as a service: its socket, reloads, HTTP, and what is installed with it."""

import os
import shutil
import signal
import socket
import stat

from support import BUILD, KHEAT, KHEATD, ROOT, TestCase, kheat, run, wait_for
from support.alerting import FLEET_RULES, fetch, http_url
from support.process import PATIENCE


class Socket(TestCase):
    def start_on(self, path, **options):
        return run(KHEATD, "--socket", path, "--pid", os.getpid(), **options)

    def test_live_socket_is_refused_and_a_stale_one_replaced(self):
        first = self.daemon()
        self.assertEqual(stat.S_IMODE(first.socket.stat().st_mode), 0o660)
        self.assertIn("already running", self.start_on(first.socket, status=1).stderr)
        first.stop(signal.SIGKILL)
        second = self.spawn(KHEATD, "--socket", first.socket, "--pid", os.getpid(), cwd=self.tmp)
        second.wait_until(first.accepts, "the second daemon to accept")
        self.assertEqual(first.json("status")["pid"], second.pid)
        self.assertEqual(second.stop(), 0)
        self.assertFalse(first.socket.exists())
        self.assertEqual(list(self.tmp.iterdir()), [])

    def test_file_in_the_sockets_place_is_left_alone(self):
        (self.tmp / "notes").write_text("mine")
        self.assertIn("not a socket", self.start_on(self.tmp / "notes", status=1).stderr)
        self.assertEqual((self.tmp / "notes").read_text(), "mine")

    def test_removed_socket_and_folder_are_made_again_as_they_were(self):
        path = self.tmp / "run/socket"
        path.parent.mkdir()
        path.parent.chmod(0o750)
        os.chown(path.parent, 0, 65534)
        daemon = self.spawn(KHEATD, "--socket", path, "--pid", os.getpid(), umask=0o077)

        def answers():
            return kheat("--socket", path, "status", status=None).returncode == 0

        def owners_and_modes():
            return [(each.st_uid, each.st_gid, each.st_mode) for each in (path.stat(), path.parent.stat())]
        daemon.wait_until(answers, "the daemon to answer")
        before = owners_and_modes()
        path.unlink()
        daemon.wait_until(answers, "the socket to come back by itself")
        shutil.rmtree(path.parent)
        run(KHEATD, "--reload", daemon.pid)
        self.assertTrue(answers())
        self.assertEqual(owners_and_modes(), before)
        self.assertEqual(daemon.stop(), 0)
        self.assertFalse(path.exists())

    def test_turning_clients_away_is_a_problem(self):
        daemon = self.daemon()
        crowd = [self.enterContext(daemon.connect()) for _ in range(512)]
        self.assertIn("too many", daemon.kheat("status", status=1).stderr)
        for connection in crowd:
            connection.close()
        wait_for(lambda: "turned away" in daemon.kheat("status", status=None).stdout, "the problem")

    def test_another_daemons_socket_is_left_to_it_while_it_lives(self):
        first, second = self.daemon(config="[http]\nlisten = 0\n"), self.daemon()
        metrics = f"{http_url(first)}/metrics"
        second.socket.rename(first.socket)
        run(KHEATD, "--reload", first.pid)
        self.assertEqual(first.json("status")["pid"], second.pid)
        self.assertIn("kheat_healthy 0", fetch(metrics)[1])
        second.stop(signal.SIGKILL)
        first.wait_until(first.accepts, "the first daemon to take its socket back")
        status = first.json("status")
        self.assertEqual((status["pid"], status["problems"]), (first.pid, []))


class Configuration(TestCase):
    def reload(self, daemon, config):
        def reloads():
            counters = daemon.json("status")["counters"]
            return counters["config.reloads"] + counters["config.reloads_refused"]
        before = reloads()
        daemon.config.write_text(config)
        daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: reloads() > before, "the reload")

    def test_check_needs_no_daemon_and_names_the_line(self):
        run(KHEATD, "--check-config", "--config", ROOT / "systemd/kheatd.toml")
        (self.tmp / "k.toml").write_text("[sampling]\nfrequncy = 9\n")
        refusal = run(KHEATD, "--check-config", "--config", self.tmp / "k.toml", status=2).stderr
        self.assertIn("k.toml:2", refusal)
        self.assertIn('"frequency"', refusal)

    def test_check_warns_of_what_is_valid_and_cannot_work(self):
        config = self.tmp / "k.toml"
        config.write_text(f'[history]\nstate_dir = "{self.tmp}/new/state"\n[http]\nlisten = 9477\n')
        self.assertEqual(run(KHEATD, "--check-config", "--config", config).stderr, "")
        for state_dir in config, config / "below":
            config.write_text(f'[history]\nstate_dir = "{state_dir}"\n')
            self.assertRegex(run(KHEATD, "--check-config", "--config", config).stderr,
                             "^warning: .*history.state_dir")

    def test_a_file_that_is_not_in_force_fails_the_reload_and_is_a_problem_until_mended(self):
        daemon = self.daemon()
        taken = self.enterContext(socket.create_server(("127.0.0.1", 0)))

        def problems():
            return " ".join(daemon.json("status")["problems"])

        daemon.config.write_text("abve = 3\n")
        self.assertRegex(problems(), "next restart will fail.*kheat.toml:1")
        self.assertIn("refused", run(KHEATD, "--reload", daemon.pid, status=1).stderr)
        daemon.config.write_text("")
        self.assertEqual(problems(), "")

        daemon.config.write_text(f"[http]\nlisten = {taken.getsockname()[1]}\n")
        run(KHEATD, "--reload", daemon.pid, status=1)
        self.assertIn("already in use", problems())
        taken.close()
        run(KHEATD, "--reload", daemon.pid)
        self.assertEqual(problems(), "")

        daemon.config.write_text("[sampling]\ntable_rows = 512\n")
        self.assertIn("restart", run(KHEATD, "--reload", daemon.pid, status=1).stderr)
        self.assertIn("sampling.table_rows", problems())

    def test_reload_leaves_no_gap_and_a_bad_one_changes_nothing(self):
        daemon = self.daemon()
        good = '[sampling]\nfrequency = 49\n[http]\nlisten = 0\n[[alert]]\nname = "new"\nabove = "9%"\n'
        self.reload(daemon, good)
        url = http_url(daemon)

        taken = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.reload(daemon, good.replace("9%", "8 apples"))
        self.assertIn("kheat.toml:7", daemon.feature("configuration")["reason"])
        self.assertFalse(daemon.json("status")["healthy"])
        self.assertEqual(fetch(f"{url}/metrics")[0], 200)
        self.reload(daemon, f"[http]\nlisten = {taken.getsockname()[1]}\n")
        self.assertIn("already in use", daemon.feature("configuration")["reason"])
        self.assertEqual(fetch(f"{http_url(daemon)}/metrics")[0], 200)

        wait_for(lambda: daemon.json("status")["frequency"] == 49, "the new frequency")
        alerts = daemon.json("alerts")
        self.assertEqual([rule["name"] for rule in alerts["rules"]], ["new"])
        self.assertNotIn("gap", [event["kind"] for event in daemon.json("events")["rows"]])

        self.reload(daemon, "[sampling]\ntable_rows = 512\n")
        self.assertIn("restart", daemon.feature("configuration")["fix"])
        self.assertFalse(daemon.feature("http")["on"])


class Http(TestCase):
    def test_metrics_need_the_token_and_satisfy_promtool(self):
        (self.tmp / "token").write_text("s3cret\n")
        daemon = self.daemon(config=f'[http]\nlisten = 0\ntoken_file = "{self.tmp}/token"\n')
        url = http_url(daemon)
        self.assertIn("127.0.0.1", url)
        self.assertEqual(fetch(f"{url}/metrics")[0], 401)

        def get(path):
            return fetch(url + path, headers={"Authorization": "Bearer s3cret"})
        self.workload("syscalls")
        wait_for(lambda: 'kheat_module_cpu_seconds_total{module="vmlinux"' in get("/metrics")[1])
        run("promtool", "check", "metrics", input=get("/metrics")[1])
        self.assertEqual(get("/debug/pprof/profile")[0], 404)

    def test_idle_and_malformed_connections_do_not_shut_out_a_scrape(self):
        url = http_url(self.daemon(config="[http]\nlisten = 0\n"))
        address = ("127.0.0.1", int(url.rsplit(":", 1)[1]))
        for _ in range(50):
            self.enterContext(socket.create_connection(address, PATIENCE)).sendall(b"GET /met")
        for request, status in [(b"nonsense\r\n\r\n", b"400"), (b"HEAD /metrics HTTP/1.0\r\n\r\n", b"200"),
                                (b"GET / HTTP/1.1\r\nX: " + b"x" * 20000 + b"\r\n\r\n", b"431")]:
            with socket.create_connection(address, PATIENCE) as connection, connection.makefile("rb") as reply:
                connection.sendall(request)
                self.assertEqual(reply.read().split()[1], status)
        self.assertEqual(fetch(f"{url}/metrics")[0], 200)

    def test_fleet_rules_single_out_the_odd_host(self):
        run("promtool", "check", "rules", FLEET_RULES)
        run("promtool", "test", "rules", ROOT / "tests/fixtures/fleet_rules_test.yml")


class Installation(TestCase):
    def test_cmake_installs_a_service_that_points_at_its_prefix(self):
        run("cmake", "--install", BUILD, "--prefix", self.tmp)
        config = self.tmp / "etc/kheat/kheatd.toml"
        unit = (self.tmp / "lib/systemd/system/kheatd.service").read_text()
        self.assertIn(f"ExecStart={self.tmp}/bin/kheatd --config {config} ", unit)
        for page in ["man1/kheat.1", "man5/kheatd.toml.5", "man8/kheatd.8"]:
            self.assertEqual(run("groff", "-man", "-ww", "-z", self.tmp / "share/man" / page).stderr, "")

        config.write_text("# mine\n")
        run("cmake", "--install", BUILD, "--prefix", self.tmp)
        self.assertEqual(config.read_text(), "# mine\n")

    def test_completions_offer_commands_options_and_their_values(self):
        shells = {
            "bash": 'source "$0"; read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1));'
                    '_kheat; echo "${COMPREPLY[@]}"',
            # Outside a line editor, these stand in for the functions that list the candidates.
            "zsh": '_describe() { print -l -- ${(P)2} }; compadd() { print -l -- $@ };'
                   'words=(${=1}); CURRENT=$#words; PREFIX=$words[-1]; source $0',
            "fish": "source $argv[1]; complete -C $argv[2]",
        }
        for shell, script in shells.items():
            (self.tmp / shell).write_text(run(KHEAT, "generate", shell).stdout)
            for typed, wanted in [("kheat mod", "modules"), ("kheat alerts sh", "show"),
                                  ("kheat alerts try --last", "--lasting"), ("kheat top --by cg", "cgroup")]:
                with self.subTest(shell=shell, typed=typed):
                    offered = run(shell, "-c", script, self.tmp / shell, typed,
                                  env={"PATH": os.environ["PATH"], "HOME": self.tmp})
                    self.assertIn(wanted, offered.stdout)
