"""Every source of names for user code, and no name from the wrong file."""

import http.server
import lzma
import re
import shutil
import threading

from support import ARCH, row, run, wait_for
from support.process import PATIENCE
from support.user_code import TO_MAIN, UserCodeTest, build, matching

IN_LIBRARY = f"^{TO_MAIN};library_entry;hot$"


def split_debug_file(program, debug_file, link=True):
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] if link else []), program)


class Names(UserCodeTest):
    def library_user(self, folder, library_flags=(), user_flags=()):
        folder = self.tmp / folder
        folder.mkdir()
        library = build(folder / "libhot.so", "-shared", "-fPIC", "library.c", *library_flags)
        return build(folder / "user", "library_user.c", library, *user_flags)

    def test_every_linker_gives_the_same_stack(self):
        for linker in "bfd", "gold", "lld", "mold":
            with self.subTest(linker):
                flags = [f"-fuse-ld={linker}"]
                self.assertMostly(self.run_and_profile(self.library_user(linker, flags, flags)),
                                  IN_LIBRARY)

    def test_every_kind_of_executable_gives_the_same_stack(self):
        for kind in "-pie", "-no-pie", "-static", "-static-pie":
            with self.subTest(kind):
                program = build(self.tmp / f"named{kind}", "named.c", kind)
                self.assertMostly(self.run_and_profile(program), f"^{TO_MAIN};caller;hot$")

    def test_a_library_may_be_linked_at_any_address(self):
        program = self.library_user("high", ["-Wl,-Ttext-segment=0x7654000"])
        self.assertMostly(self.run_and_profile(program), IN_LIBRARY)

    def test_stripped_code_is_one_offset_and_not_the_export_before_it(self):
        program = self.library_user("stripped")
        library = program.parent / "libhot.so"
        start = int(re.search(r"(\w+) t hot", run("nm", library).stdout)[1], 16)
        run("strip", library)
        stacks = self.run_and_profile(program)
        self.assertMostly(stacks, rf"^{TO_MAIN};library_entry;libhot.so\+{start:#x}$")
        self.assertNever(stacks, "never_called|unsized_export")

    def test_debian_debug_files_name_the_inside_of_libc(self):
        stacks = self.run_and_profile(build(self.tmp / "named", "named.c"))
        self.assertMostly(stacks, "^_start;__libc_start_main;__libc_start_call_main;main;")

    def test_a_debug_link_is_followed_whatever_its_name(self):
        (self.tmp / ".debug").mkdir()
        for number, link in enumerate(["a.d", "ab.d", "abc.d", "abcd.d", ".debug/program4"]):
            with self.subTest(link):
                program = build(self.tmp / f"program{number}", "named.c", "-Wl,--build-id=none",
                                name=f"hot{number}")
                split_debug_file(program, self.tmp / link)
                self.assertMostly(self.run_and_profile(program), f";caller;hot{number}$")

    def test_another_builds_debug_file_is_refused_with_a_reason(self):
        program = build(self.tmp / "program", "named.c", name="right")
        split_debug_file(program, self.tmp / "names.debug")
        split_debug_file(build(self.tmp / "other", "named.c", name="wrong"), self.tmp / "names.debug")
        self.assertMostly(self.run_and_profile(program), r";program\+0x\w+$")
        self.assertIn("names.debug is not used: its checksum is another build's",
                      self.kheatd.feature("user_files")["reason"])

    def test_mini_debug_info_adds_local_functions_to_the_exported(self):
        program = self.library_user("mini")
        library, mini = program.parent / "libhot.so", self.tmp / "mini.elf"
        run("objcopy", "--only-keep-debug", library, mini)
        run("objcopy", "--strip-all", "--keep-symbol=hot", mini)
        mini.write_bytes(lzma.compress(mini.read_bytes()))
        run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={mini}", library)
        self.assertMostly(self.run_and_profile(program), IN_LIBRARY)

    def test_plt_stubs_are_named_and_keep_their_caller(self):
        # Debian's C library cannot run arm64's hardened stubs, so only unit tests have those.
        hardened = ["-Wl,-z,ibtplt"] if ARCH == "amd64" else []
        for flag in "-Wl,-z,lazy", "-Wl,-z,now", *hardened, "-fuse-ld=lld", "-fuse-ld=mold":
            with self.subTest(flag):
                process = self.spawn(self.library_user(flag, user_flags=[flag]), "empty")
                stacks = wait_for(lambda: matching(found := self.profile("--pid", process.pid), "@plt")
                                  and found, "a sample in the stub")
                process.close()
                self.assertMostly(stacks, f"^{TO_MAIN};call_empty(;empty|;empty@plt)?$")
                self.assertNever(stacks, r"\b_init\b")

    def test_cpp_and_rust_names_are_demangled(self):
        for mangled, plain in [("_ZN4shop6LedgerIiE5enterEd", "shop::Ledger<int>::enter"),
                               ("_ZN4shop4work17h0123456789abcdefE", "shop::work"),
                               ("_RNvCs1234_4shop5count", "shop::count")]:
            with self.subTest(plain):
                program = build(self.tmp / mangled, "named.c", name=mangled)
                self.assertMostly(self.run_and_profile(program), f";caller;{plain}$")

    def test_node_is_named_from_its_perf_map(self):
        script = ("function hot(n) { let x = 0; for (let i = 0; i < n; i++) x ^= i; return x }"
                  "function outer() { for (;;) hot(1e6) } outer()")
        node = self.spawn("node", "--perf-basic-prof", "--no-turbo-inlining", "-e", script, cwd=self.tmp)
        self.addCleanup(run, "rm", "-f", f"/tmp/perf-{node.pid}.map")
        daemon = self.daemon("--frequency", 999, pid=node.pid, config="[user_stacks]\njavascript = false")
        wait_for(lambda: matching(self.profile(daemon=daemon), r"\*hot") > 20, "optimised code")
        self.assertMostly(self.profile(daemon=daemon),
                          r"^_start;.*;node::Start;.*\*hot [^;]*$")

    def test_a_program_is_a_user_module_by_its_base_name(self):
        process = self.spawn(build(self.tmp / "two words;", "named.c"))
        self.profile("--pid", process.pid)
        top = self.kheatd.json("top", "--pid", process.pid)
        self.assertEqual(row(top, "hot", kind="user")["module"], "two words;")


class Debuginfod(UserCodeTest):
    """The mock holds each answer back until `may_answer` is set."""

    @classmethod
    def setUpClass(cls):
        cls.files, cls.may_answer = {}, threading.Event()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                if self.path not in cls.files:
                    return self.send_error(404)
                cls.may_answer.wait(PATIENCE)
                self.send_response(200)
                self.end_headers()
                with open(cls.files[self.path], "rb") as file:
                    shutil.copyfileobj(file, self.wfile)

            def log_message(self, *_):
                pass

        server = cls.enterClassContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cls.addClassCleanup(server.shutdown)
        cls.addClassCleanup(cls.may_answer.set)
        cls.config = f'[user_stacks]\ndebuginfod_urls = ["http://127.0.0.1:{server.server_port}/"]\n'
        super().setUpClass()

    def test_no_answer_waits_for_the_server_and_later_ones_have_its_names(self):
        program = build(self.tmp / "named", "named.c", "-Wl,--build-id=0x0123456789abcdef")
        split_debug_file(program, self.tmp / "kept-aside", link=False)
        self.files["/buildid/0123456789abcdef/debuginfo"] = self.tmp / "kept-aside"
        process = self.spawn(program)
        self.wait_for_stack(process.pid, r"__libc_start_main;.*;named\+0x\w+$")
        self.may_answer.set()
        self.wait_for_stack(process.pid, f"^{TO_MAIN};caller;hot$")
