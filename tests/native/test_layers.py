"""The build and the lint rule keep each folder to the layers below it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import TestCase
from support.paths import BUILD, ROOT


def lint(path, text):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, path)
        file.parent.mkdir(parents=True)
        file.write_text(text + "\n")
        return subprocess.run([sys.executable, "-m", "lint.layers", BUILD / "layers.txt", path],
                              cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT / "tools")},
                              capture_output=True, text=True)


def configure(commands):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.cpp").touch()
        Path(folder, "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.22)
            project(layers CXX)
            add_library(kheat_options INTERFACE)
            include({ROOT}/cmake/Layers.cmake)
            {commands}""")
        return subprocess.run(["cmake", "-G", "Ninja", "-S", folder, "-B", f"{folder}/build"],
                              capture_output=True, text=True)


class Layers(TestCase):
    def test_include_of_a_layer_below_passes(self):
        done = lint("daemon/store/a.cpp", '#include "daemon/model/window.h"\n#include "common/time.h"')
        self.assertEqual(done.returncode, 0, done.stdout)

    def test_include_against_the_order_is_refused(self):
        for path, header, reason in [
            ("daemon/model/a.h", '"daemon/store/store.h"', "kheat_model does not use kheat_store"),
            ("daemon/store/a.cpp", '"daemon/collect/collector.h"', "does not use kheat_collect"),
            ("client/a.cpp", '"daemon/model/window.h"', "does not use kheat_model"),
            ("daemon/model/a.cpp", '"daemon/model/../store/store.h"', "by its path from the root"),
            ("daemon/collect/a.cpp", "<bpf/libbpf.h>", "only for daemon/kernel/"),
            ("daemon/helper/files/a.cpp", "<gelf.h>", "only for daemon/helper/parse/"),
            ("daemon/symbols/a.cpp", "<elfutils/libdw.h>", "only for daemon/helper/parse/"),
            ("daemon/helper/files/a.cpp", '"daemon/helper/parse/elf/elf_file.h"', "only for"),
            ("daemon/symbols/a.cpp", '"daemon/helper/parse/sandboxed.h"', "does not use"),
            ("daemon/alerts/a.cpp", '"daemon/process/sandbox/sandbox.h"', "does not use"),
            ("daemon/collect/a.cpp", '"daemon/arch/x86/instruction.h"', "only for bpf/arch/"),
            ("bpf/tracers/a.bpf.c", '"bpf/arch/x86/kvm.h"', "only for bpf/arch/"),
            ("daemon/model/a.cpp", '"daemon/model/arch/x86.h"', "only for daemon/model/arch/"),
            ("daemon/kernel/a.cpp", '"bpf/common/maps.bpf.h"', "only for bpf/"),
            ("daemon/elsewhere/a.cpp", "<string>", "in no layer"),
        ]:
            with self.subTest(path=path, header=header):
                done = lint(path, f"#include {header}")
                self.assertEqual(done.returncode, 1)
                self.assertIn(reason, done.stdout)

    def test_architecture_is_open_to_arch_folders_and_frame_roles(self):
        for path, header in [("daemon/helper/parse/arch/x86/a.cpp", "daemon/arch/x86/instruction.h"),
                             ("daemon/model/frame_roles.cpp", "daemon/model/arch/x86.h"),
                             ("daemon/collect/a.cpp", "daemon/arch/arch.h")]:
            with self.subTest(path=path):
                done = lint(path, f'#include "{header}"')
                self.assertEqual(done.returncode, 0, done.stdout)

    def test_only_the_chosen_architecture_is_compiled(self):
        done = configure("""file(WRITE arch/ours/b.cpp "")
                            file(WRITE arch/theirs/c.cpp "")
                            set(KHEAT_ARCH ours)
                            kheat_layer(low)
                            get_target_property(sources kheat_low SOURCES)
                            message("${sources}")""")
        self.assertIn("ours/b.cpp", done.stderr)
        self.assertNotIn("theirs/c.cpp", done.stderr)

    def test_unknown_architecture_is_refused_by_name(self):
        done = configure(f"set(CMAKE_SYSTEM_PROCESSOR s390x)\ninclude({ROOT}/cmake/Arch.cmake)")
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("cannot build kheat for s390x", done.stderr)

    def test_layer_cannot_link_a_later_one(self):
        done = configure("kheat_layer(low USES kheat_high)\nkheat_layer(high)")
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("kheat_low cannot link kheat_high", done.stderr)

    def test_forbidden_library_is_found_behind_a_private_link(self):
        layers = """kheat_layer(parser)
                    kheat_layer(middle PRIVATE %s)
                    kheat_layer(daemon USES kheat_middle)
                    kheat_never_link(kheat_daemon "it has privilege" kheat_parser)"""
        self.assertEqual(configure(layers % "kheat_options").returncode, 0)
        self.assertIn("must not link kheat_parser", configure(layers % "kheat_parser").stderr)
