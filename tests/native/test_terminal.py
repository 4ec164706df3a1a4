"""The live view, driven through tmux."""

import os
import re
import signal
from datetime import datetime, timedelta

from support import KHEAT, ROOT, Daemon, TestCase, Workload, run
from support.terminal import Terminal

COLOUR = re.compile(r"\x1b\[(\d+;)*[34][0-7][;m]")
HOT = ROOT / "tests/fixtures/views/hot.kheat"


def first_row(screen):
    return screen.splitlines()[3]


class LiveView(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.spinner = cls.enterClassContext(Workload("syscalls"))
        cls.kheatd = cls.enterClassContext(Daemon("--frequency", 499, pid=cls.spinner.pid))

    def view(self, *arguments, environment=(), daemon=None):
        terminal = self.enterContext(Terminal())
        terminal.start("env", *environment, KHEAT, "--socket", (daemon or self.kheatd).socket, "top",
                       *arguments)
        return terminal

    def assertRestored(self, terminal):
        terminal.wait_for("status=")
        self.assertEqual((terminal.state("alternate_on"), terminal.state("cursor_flag")), ("0", "1"))
        self.assertNotRegex(run("stty", "-F", terminal.state("pane_tty")).stdout, r"-icanon|-echo\b")

    def test_enter_drills_from_module_to_code_and_escape_returns(self):
        terminal = self.view()
        screen = terminal.wait_for("CHARGED", "vmlinux", "FUNCTION", "lost", "kheatd:")
        self.assertIn("? keys", screen.splitlines()[23])
        terminal.press("Enter")
        terminal.wait_for(" vmlinux  Functions", "SELF")
        terminal.press("Enter")
        terminal.wait_for("Callers", "TOTAL")
        terminal.press("End")
        terminal.wait_for("read_random")
        terminal.press("Home", "Enter")
        terminal.wait_until(lambda screen: "TOTAL" in screen and "read_random" not in screen, "callees")
        terminal.press("Enter")
        terminal.wait_for("INSTRUCTION")
        terminal.press("Escape")
        terminal.wait_for(" vmlinux  Functions")
        terminal.press("Escape")
        terminal.wait_for("Overview  ")
        terminal.press("q")
        terminal.wait_for("status=0")
        self.assertRestored(terminal)

    def test_leads_with_what_is_wrong_and_a_finding_opens(self):
        terminal = self.enterContext(Terminal())
        terminal.start(KHEAT, "--file", HOT, "top")
        lines = terminal.wait_for("CHARGED", "trouble").splitlines()
        self.assertRegex(lines[2], r"^The .*trouble is .*\(w: more\)")
        self.assertIn("via_core", lines[3])
        terminal.press("w")
        terminal.wait_for(" Why  Findings", "Caused by", "Try")
        terminal.press("Enter")
        terminal.wait_for("via_core  Functions", "crc32_body")

    def test_b_goes_from_modules_to_subsystems_and_calls_which_open(self):
        terminal = self.view("--by", "module")
        terminal.wait_for("CHARGED", "b shows this by subsystem")
        terminal.press("b")
        terminal.wait_for("SUBSYSTEM")
        terminal.press("b")
        terminal.wait_until(lambda screen: "SYSCALL" in screen and first_row(screen).endswith(" read"), "the calls")
        terminal.press("Enter")
        terminal.wait_for(" read  Modules", "SELF")

    def test_t_on_a_function_lists_only_the_processes_behind_it(self):
        daemon = self.daemon()
        spinner, bystander = self.workload("spin"), self.workload("syscalls")
        terminal = self.view("--by", "process", daemon=daemon)
        terminal.wait_for(f"{spinner.pid}  spin", f"{bystander.pid}  syscalls")
        terminal.press("3")
        terminal.type("/spin_outer")
        terminal.wait_until(lambda screen: "spin_outer" in first_row(screen), "the search")
        terminal.press("Enter", "t")
        self.assertNotIn("syscalls", terminal.wait_for(" spin_outer  Callers", f"{spinner.pid}  spin"))

    def test_tabs_search_and_help(self):
        terminal = self.view("--by", "process")
        terminal.wait_for("PROCESS", str(self.spinner.pid))
        terminal.press("5")
        terminal.wait_until(lambda screen: screen.splitlines()[2].endswith(" CPU"), "the CPUs")
        terminal.press("6")
        terminal.wait_for("No alert")
        terminal.press("3")
        terminal.type("/READ_ran")
        terminal.wait_until(lambda screen: "read_random" in first_row(screen), "the search")
        terminal.press("Enter", "?")
        terminal.wait_for("KEYS", "earlier, later", "go to a time", "q, Ctrl-C")

    def test_space_pauses_and_brackets_move_through_history(self):
        terminal = self.view("--since", "1s")
        self.kheatd.catch_up()
        self.kheatd.catch_up()
        terminal.wait_for("Last 1 s", "live")
        terminal.press("Space")
        paused = terminal.wait_for("PAUSED", " to ").splitlines()[0]
        self.kheatd.catch_up()
        self.assertEqual(terminal.screen().splitlines()[0], paused)
        terminal.type("[")
        began = re.search(r"([\d:]+) to ", paused)[1]
        terminal.wait_for(f" to {began}")
        terminal.type("]" * 100)
        terminal.wait_for("Last 1 s", "live")

    def test_g_goes_into_history_and_now_comes_back(self):
        for _ in range(3):
            self.kheatd.catch_up()
        second = datetime.fromisoformat(self.kheatd.json("top")["to"]).replace(microsecond=0)
        second -= timedelta(seconds=2)
        terminal = self.view("--since", "1s", environment=["TZ=UTC"])
        terminal.wait_for("Last 1 s", "live")
        terminal.type("g")
        terminal.wait_for("Go to:", "yesterday noon")
        terminal.type(f"{second:%H:%M:%S}")
        terminal.press("Enter")
        terminal.wait_for("PAUSED", "? keys")
        terminal.wait_until(lambda screen: "Last" not in screen.splitlines()[0], "the past")
        terminal.type("g2h")
        terminal.press("Enter")
        terminal.wait_for("there is no data at", "history runs from", "Go to: 2h")
        terminal.press("C-u")
        terminal.type("now")
        terminal.press("Enter")
        terminal.wait_for("Last 1 s", "live")

    def test_g_moves_through_a_recording_and_explains_a_bad_time(self):
        terminal = self.enterContext(Terminal())
        terminal.start("env", "TZ=UTC", KHEAT, "--file", HOT, "top")
        terminal.wait_for("13:59:39 to 14:00:04", "CHARGED")
        terminal.type("g13:59:45")
        terminal.press("Enter")
        terminal.wait_for("13:59:45 to 13:59:55", "via_core")
        terminal.press("4")
        terminal.wait_for("13:59:45 to 13:59:55", "PROCESS")
        terminal.type("g14:00:01..14:00:03")
        terminal.press("Enter")
        terminal.wait_until(lambda screen: "14:00:01 to 14:00:03" in screen and "via_core" not in screen,
                            "the time after the unload")
        for text, complaint in ("10.36", "10:36"), ("soon", '"soon"'), ("2027-01-01", "the recording runs from"):
            terminal.type("g" + text)
            terminal.press("Enter")
            terminal.wait_for("error:", complaint, "Go to: " + text, "14:00:01 to 14:00:03")
            terminal.press("Escape")
            terminal.wait_until(lambda screen: "error:" not in screen and "? keys" in screen, "the keys")

    def test_several_hosts_are_listed_and_one_opens_with_its_verdict(self):
        terminal = self.enterContext(Terminal())
        terminal.start(KHEAT, "--file", f"db1={HOT}", f"db2={HOT}", "top")
        terminal.wait_for("db1 and db2:", "2 hosts, added up", "CHARGED")
        terminal.press("Home", "Down", "Enter")
        terminal.wait_for("kheat  db2:", "trouble is")
        terminal.press("Escape", "4")
        terminal.wait_for("HOST", "db1   251  via_core", "db2   251  via_core")
        terminal.press("Enter")
        terminal.wait_for("kheat  db1:", " via_core  Modules")

    def test_follows_a_resize(self):
        terminal = self.view()
        terminal.wait_for("CHARGED")
        for width, height in (20, 5), (120, 40):
            terminal.resize(width, height)
            terminal.wait_until(lambda screen: len(lines := screen.splitlines()) == height and
                                "? keys" in lines[-1] and len(lines[0]) == width - 1, "the new size")

    def test_colour_and_blocks_only_where_they_are_wanted(self):
        rich = self.view()
        plain = self.view(environment=["NO_COLOR=1", "LC_ALL=C"])
        self.assertRegex(rich.wait_for("CHARGED"), "[▁-█]")
        self.assertRegex(rich.screen(colours=True), COLOUR)
        self.assertTrue(plain.wait_for("CHARGED", "#").isascii())
        self.assertNotRegex(plain.screen(colours=True), COLOUR)

    def test_terminal_is_restored_after_a_signal_or_a_crash(self):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGABRT:
            with self.subTest(number.name):
                terminal = self.view(environment=["prlimit", "--core=0"])
                terminal.wait_for("CHARGED")
                os.kill(int(run("pgrep", "-P", terminal.state("pane_pid")).stdout), number)
                self.assertRestored(terminal)

    def test_reconnects_when_the_daemon_restarts(self):
        first = self.daemon(pid=self.spinner.pid)
        terminal = self.view(daemon=first)
        terminal.wait_for("CHARGED")
        self.assertEqual(first.stop(), 0)
        terminal.wait_for("NOT CONNECTED")
        other = self.workload("spin")
        first.socket.unlink(missing_ok=True)
        first.socket.symlink_to(self.daemon(pid=other.pid).socket)
        terminal.wait_until(lambda screen: "spin_leaf" in screen and "NOT CONNECTED" not in screen,
                            "the new daemon's samples")

    def test_recording_gets_the_same_screen(self):
        self.kheatd.catch_up()
        self.kheatd.kheat("record", "--since", "2s", "-o", self.tmp / "past.kheat")
        terminal = self.enterContext(Terminal())
        terminal.start(KHEAT, "--file", self.tmp / "past.kheat", "top")
        terminal.wait_for("recording", "Overview  ", "CHARGED", "vmlinux")

    def test_pipe_or_dumb_terminal_gets_the_plain_table(self):
        self.kheatd.catch_up()
        self.view(environment=["TERM=dumb"]).wait_for("none lost", "status=0")
        self.assertRegex(self.kheatd.kheat("top").stdout, r"SELF +TOTAL +KIND +MODULE +FUNCTION")
