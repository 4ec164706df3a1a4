"""From a module to its instructions, for every kind of kernel code."""

import functools
import gzip
import json
import lzma
import os
import re
import shutil
import unittest
from pathlib import Path

from support import (ARCH, WORKLOADS, Daemon, Module, Process, TestCase, Workload, kheat, names,
                     row, run)
from support.listings import hottest, instructions, mnemonics, objdump

FREQUENCY = 299
PROGRAM = "mix_after_every_read_of_zero"
KERNEL_ADDRESS = re.compile(r"0xf{4}[0-9a-e][0-9a-f]{11}|0xf{8}[89a-e][0-9a-f]{7}|- 0x[3-7][0-9a-f]{7}")
X86 = ARCH == "amd64"
# How a listing shows a call. arm64's JIT loads the address of a distant function into a register.
CALL = "call <{}>" if X86 else "(bl|movn x10,) <{}>"


def part(answer, list_name, name):
    return row({"rows": answer[list_name]}, name)


def setUpModule():
    Sampled.kheatd = unittest.enterModuleContext(Daemon("--frequency", FREQUENCY))


class Sampled(TestCase):
    """Subclasses share a daemon. Most sample once, and then ask about that range."""

    @classmethod
    def sample(cls, *patterns):
        """Until a function that fits each pattern has been running."""
        def has_all():
            top = cls.kheatd.json("top", "--kernel", "--for", "2s")
            cls.range = ["--since", top["from"], "--until", top["to"]]
            cls.top = cls.kheatd.json("top", "--kernel", *cls.range)
            return all(any(re.match(pattern, each["name"]) and each["self"] > 0 for each in cls.top["rows"])
                       for pattern in patterns)

        cls.kheatd.wait_until(has_all, f"samples in {patterns}")

    def ask(self, *arguments):
        return self.kheatd.json(*arguments, *self.range)

    def annotate(self, module, function, *arguments):
        """Also checks what holds for every annotation."""
        answer = self.ask("annotate", f"{module}:{function}", *arguments)
        self.assertEqual(sum(each["samples"] for each in answer["rows"]),
                         row(self.top, function, module=module)["self"])
        self.assertTrue(answer["versions"][0]["has_code"], answer["versions"])
        self.assertNotRegex(str(instructions(answer)), KERNEL_ADDRESS)
        return answer


class UnloadedModules(Sampled):
    """burn_a and work_burn have gone, and burn_b has been where one of them was."""

    @classmethod
    def setUpClass(cls):
        with Module("burn_a", cpu=1), Module("work_burn", cpu=0):
            cls.build_id = Path("/sys/module/work_burn/notes/.note.gnu.build-id").read_bytes()[16:].hex()
            cls.sample("burn_a_spin", "crc32")
        with Module("burn_b", cpu=1):
            cls.kheatd.catch_up()

    def install_debug_file(self, module, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Module.file(module), path)
        self.addCleanup(path.unlink)

    def test_module_code_is_objdumps_and_gets_lines_from_a_debug_file(self):
        self.install_debug_file("work_burn", Path(
            f"/usr/lib/debug/.build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug"))
        answer = self.annotate("work_burn", "burn_a_spin", "--source")
        ours = mnemonics(instructions(answer))
        theirs = mnemonics(objdump(Module.file("work_burn"), "burn_a_spin"))
        # The kernel patches the first instruction for ftrace, and the last one for its mitigations.
        inner = sorted(theirs)[1:-1]
        self.assertEqual([ours[offset] for offset in inner], [theirs[offset] for offset in inner])
        hot = hottest(answer["rows"])
        self.assertEqual((hot["file"], hot["inlined"]), ("/modules/burner.h", ["spin"]))
        self.assertEqual((answer["rows"][0]["file"], answer["rows"][0]["line"]), ("/modules/work_burn.c", 11))
        self.assertIn("i < 20000", hottest(answer["source"])["text"])
        self.assertTrue(row(answer, offset=next(each["jumps_to"] for each in answer["rows"]
                                                if "jumps_to" in each))["jump_target"])

    def test_top_has_a_modules_lines_and_names_the_package_with_the_kernels(self):
        self.install_debug_file("work_burn", Path(
            f"/usr/lib/debug/.build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug"))
        top = self.ask("top", "--by", "line", "--module", "work_burn")
        hot = next(each for each in top["rows"] if each["module"] == "work_burn")
        self.assertEqual((hot["name"], hot["inlined"], hot["file"]), ("spin", True, "/modules/burner.h"))
        self.assertRegex(str(top["bounds"]), "in vmlinux: no debug file .*linux-image")

    def test_compressed_module_gives_lines(self):
        for suffix, compress in ("xz", functools.partial(lzma.compress, preset=0)), ("gz", gzip.compress):
            path = Path(f"/lib/modules/{run('uname', '-r').stdout.strip()}/updates/burn_a.ko.{suffix}")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(compress(Path(Module.file("burn_a")).read_bytes()))
            try:
                self.assertEqual(self.annotate("burn_a", "burn_a_spin")["versions"][0]["lines_from"], str(path))
            finally:
                path.unlink()

    def test_debug_file_of_another_build_is_refused(self):
        release = run("uname", "-r").stdout.strip()
        self.install_debug_file("burn_b", Path(f"/usr/lib/debug/lib/modules/{release}/burn_a.ko"))
        answer = self.annotate("burn_a", "burn_a_spin")
        self.assertEqual(answer["source"], [])
        self.assertIn("another build", answer["versions"][0]["note"])

    def test_core_function_names_the_package_with_its_lines(self):
        work = self.ask("modules", "work_burn")["core_work"][0]
        answer = self.annotate("vmlinux", work["hottest_function"], "--syntax", "att")
        if X86:
            self.assertIn("%r", str(instructions(answer)))
        else:
            self.assertEqual(instructions(answer), instructions(self.annotate("vmlinux", work["hottest_function"])))
        self.assertIn(f"linux-image-{run('uname', '-r').stdout.strip()}-dbg", answer["versions"][0]["fix"])

    def test_ambiguous_name_lists_the_choices(self):
        said = self.kheatd.kheat("annotate", "burn_a_spin", *self.range, status=1).stderr
        self.assertIn("burn_a:burn_a_spin, work_burn:burn_a_spin", said)

    def test_module_in_depth_names_its_work_function(self):
        answer = self.ask("modules", "work-burn")
        cost = row(answer, "work_burn", kind="module", loaded=False)
        self.assertEqual((answer["details"]["version"], answer["details"]["build_id"]), ("1.2.3", self.build_id))
        self.assertIn("O", answer["details"]["taint"])
        self.assertShare(part(answer, "work_functions", "work_burn_item")["samples"], cost["charged"], at_least=0.9)
        self.assertEqual(part(answer, "entry_points", "work_burn_item")["caller"], "process_one_work")
        self.assertEqual(answer["functions"][0]["name"], "burn_a_spin")
        self.assertIn("crc32", answer["core_work"][0]["name"])
        self.assertTrue(answer["processes"][0]["name"].startswith("kworker"))
        self.assertEqual(answer["cpus"][0]["name"], "0")
        for whole in (["contexts"], ["cpus"], ["entry_points"], ["processes"], ["functions", "core_work"]):
            self.assertEqual(sum(each["samples"] for name in whole for each in answer[name]), cost["charged"], whole)

    def test_recording_has_the_code(self):
        path = self.tmp / "modules.kheat"
        self.kheatd.kheat("record", "-o", path, *self.range)
        answer = json.loads(kheat("annotate", "--file", path, "--json", "burn_a:burn_a_spin").stdout)
        self.assertEqual(instructions(answer), instructions(self.annotate("burn_a", "burn_a_spin")))


class Calls(Sampled):
    def test_module_names_the_core_functions_that_it_calls(self):
        """On arm64 such calls go through the module's PLT, as a rule."""
        with Module("timer_burn"):
            self.sample("timer_burn_tick")
        listing = str(instructions(self.annotate("timer_burn", "timer_burn_tick")))
        self.assertRegex(listing, CALL.format("ktime_get"))
        self.assertIn("<mod_timer>", listing)  # x86 jumps to it


class ShortLives(Sampled):
    def test_code_that_was_gone_before_it_was_copied_is_not_the_next_tenants(self):
        daemon = self.kheatd
        since = daemon.catch_up()
        # One after the other at one address, and few of them see a window's end.
        self.workload("bpf_turns", 4, 0.05).wait()
        daemon.catch_up()
        notes = []
        for name in names(daemon.json("modules", "--since", since, "--module", "bpf:turn_*")):
            if not name.startswith("turn_"):
                continue
            answer = daemon.json("annotate", name, "--since", since)
            if not answer["versions"][0]["has_code"]:
                self.assertEqual(set(instructions(answer).values()), {"[no code]"})
                self.assertEqual(sum(each["samples"] for each in answer["rows"]), answer["self"])
                notes.append(answer["versions"][0]["note"])
                break
        self.assertIn("gone", "".join(notes))


class GeneratedCode(Sampled):
    """A program with its trampoline, which have gone, and XDP's dispatcher, which only x86 has."""

    @classmethod
    def setUpClass(cls):
        with Workload("bpf_attach", WORKLOADS / "annotated.bpf.o", PROGRAM) as tracer:
            # Attaching waits for every task to sleep once, which xdp_runs never does.
            tracer.wait_for_log("ready")
            with (Workload("xdp_runs", cpu=0) as xdp,
                  Process("dd", "if=/dev/zero", "of=/dev/null", "bs=1", cpu=1)):
                xdp.wait_for_log("ready")
                cls.sample(r"bpf_trampoline_\d+", PROGRAM, *(["bpf_dispatcher_xdp$"] if X86 else []))
            cls.loader = tracer.pid
        cls.trampoline = next(name for name in names(cls.top) if re.match(r"bpf_trampoline_\d", name))
        cls.just_gone = {name: cls.details_once_gone(name) for name in (PROGRAM, cls.trampoline)}
        cls.kheatd.catch_up()

    @classmethod
    def details_once_gone(cls, name):
        """From the first answer that says so, which as a rule comes before the window with the unload."""
        def gone():
            answer = cls.kheatd.json("modules", name, *cls.range)
            return not row(answer, name)["loaded"] and answer
        return cls.kheatd.wait_until(gone, f"{name} to go")["details"]

    def test_program_has_btf_lines_and_named_helpers(self):
        answer = self.annotate(PROGRAM, PROGRAM)
        self.assertIn("mixed * 31", hottest(answer["source"])["text"])
        self.assertTrue(hottest(answer["rows"])["file"].endswith("annotated.bpf.c"))
        by_line = row(self.ask("top", "--by", "line", "--module", PROGRAM), PROGRAM,
                      line=hottest(answer["source"])["line"])
        self.assertEqual(by_line["self"], hottest(answer["source"])["samples"])
        self.assertRegex(str(instructions(answer)), CALL.format("bpf_user_rnd_u32"))
        self.assertRegex(str(instructions(answer)), r"movabs \w+, <address>" if X86 else r"movk \w+, <address>")

    def test_trampoline_calls_its_program_and_ends_at_its_return(self):
        listing = list(instructions(self.annotate(self.trampoline, self.trampoline)).values())
        self.assertRegex(str(listing), CALL.format(PROGRAM))
        self.assertRegex(listing[-1], "ret")

    def test_code_that_leads_elsewhere_holds_no_address(self):
        if X86:
            answer = self.annotate("bpf_dispatcher_xdp", "bpf_dispatcher_xdp")
            self.assertIn("<drop_all>", str(instructions(answer)))
        else:
            # A program ends in a jump through a pointer that follows it.
            listing = list(instructions(self.annotate(PROGRAM, PROGRAM)).values())
            self.assertEqual(listing[-2:], ["ldr x10, <address>", "br x10"])

    def test_program_and_trampoline_say_what_they_were_attached_to(self):
        details = self.ask("modules", PROGRAM)["details"]
        # There a link does not say which function it traces.
        is_told = not os.uname().release.startswith("5.10.")
        self.assertEqual((details["type"], details["attached_to"], details["loaded_by"]),
                         ("tracing", "fexit read_zero" if is_told else "fexit", f"bpf_attach ({self.loader})"))
        self.assertGreater(int(details["id"]), 0)
        details = self.ask("modules", self.trampoline)["details"]
        self.assertEqual((details["attached_to"], details.get("programs")), ("read_zero", PROGRAM if is_told else None))

    def test_they_say_so_from_the_moment_that_they_are_gone(self):
        for name, details in self.just_gone.items():
            self.assertEqual(details, self.ask("modules", name)["details"])

    def test_programs_without_samples_say_where_they_are_attached(self):
        places = {("quiet_kprobe",): "kprobe urandom_read_iter",
                  ("quiet_uprobe",): r"uprobe /\S+/libc.so.6\+0x\w+",
                  ("quiet_tracepoint",): "tracepoint sys_enter_getppid",
                  ("quiet_xdp", "lo"): "xdp on lo",
                  ("quiet_egress", "/sys/fs/cgroup"): "cgroup_inet_egress of cgroup /"}
        for program in places:
            self.workload("bpf_attach", WORKLOADS / "annotated.bpf.o", *program).wait_for_log("ready")
        self.kheatd.catch_up()
        for (name, *_), place in places.items():
            answer = self.kheatd.json("modules", name)
            self.assertRegex(answer["details"]["attached_to"], f"^{place}$")
            self.assertTrue(row(answer, name)["loaded"])


class Unused(Sampled):
    def test_idle_modules_are_listed_with_what_uses_them(self):
        daemon = self.kheatd
        driver, bus = ("button", "(acpi|platform)") if X86 else ("qemu_fw_cfg", "platform")
        for name in ("veth", "ts_kmp", "binfmt_misc", "ipip", driver):
            self.module(name)
        self.module("burn_a", cpu=1)
        mount = self.tmp / "a mount"
        mount.mkdir()
        run("mount", "-t", "binfmt_misc", "none", mount)
        self.addCleanup(run, "umount", mount)
        # The links are in a namespace of their own, and lsmod shows veth as used by 0.
        holder = self.spawn("unshare", "--net", "sh", "-c",
                            "busybox ip link add near type veth && echo ready && exec sleep 1000")
        holder.wait_for_log("ready")
        before = Path("/proc/modules").read_text().count("\n")

        # An idle module still runs a little, as when a new link is announced, and one sample takes it off the list.
        def lists_each():
            answer = daemon.json("modules", "--unused", "--for", "1s")
            return {"veth", "ts_kmp", "binfmt_misc", "tunnel4", driver} <= set(names(answer)) and answer

        answer = daemon.wait_until(lists_each, "a second without a sample in an idle module")
        self.assertNotIn("burn_a", names(answer))
        self.assertIn(f"near (netns of pid {holder.pid})", row(answer, "veth", verdict="in use", references=0)["links"])
        self.assertEqual(row(answer, "binfmt_misc", verdict="in use")["mounts"], [str(mount)])
        self.assertRegex(row(answer, driver, verdict="in use")["devices"][0], f"^{bus}:")
        self.assertEqual(row(answer, "tunnel4", verdict="in use")["holders"], ["ipip"])
        bound = row(answer, "ts_kmp", verdict="no use found")["at_most_cores"]
        self.assertGreater(bound * answer["covered_seconds"] * FREQUENCY, 2.99)
        self.assertEqual(Path("/proc/modules").read_text().count("\n"), before)
