"""What packaging refuses: a program that needs too much of its host, or has code with no notice."""

from support import ROOT, TestCase, run

PACKAGING = ROOT / "packaging"


class Needs(TestCase):
    def check(self, source, *options, status=1):
        run("g++", "-x", "c++", "-", "-o", self.tmp / "program", *options, input=source)
        return run(PACKAGING / "needs.py", "check", self.tmp / "program", status=status).stderr

    def test_allowed_function_passes(self):
        self.check('extern "C" int sqlite3_step(void*); int main() { return sqlite3_step(0); }', "-lsqlite3", status=0)

    def test_newer_symbol_version_is_refused_with_its_function(self):
        refusal = self.check("#include <stdlib.h>\nint main() { return arc4random(); }")
        self.assertIn("needs GLIBC_2.36 of libc.so.6, for arc4random", refusal)

    def test_version_that_only_debian_has_is_refused(self):
        refusal = self.check('extern "C" int curl_easy_init(); int main() { return curl_easy_init(); }', "-lcurl")
        self.assertIn("needs CURL_OPENSSL_4", refusal)

    def test_unlisted_function_without_a_version_is_refused(self):
        refusal = self.check('extern "C" int sqlite3_changes64(void*); int main() { return sqlite3_changes64(0); }',
                             "-lsqlite3")
        self.assertIn("needs sqlite3_changes64", refusal)

    def test_unlisted_library_and_search_path_are_refused(self):
        refusal = self.check("int main() {}", "-Wl,--no-as-needed,-rpath,/opt/lib", "-lbpf")
        self.assertIn("needs libbpf.so.1", refusal)
        self.assertIn("looks for libraries in /opt/lib", refusal)


class Notices(TestCase):
    def test_part_of_libiberty_without_the_linking_exception_is_refused(self):
        source = 'extern "C" int rust_demangle(const char*, int); int main() { return rust_demangle("", 0); }'
        run("g++", "-x", "c++", "-", "-o", self.tmp / "program", "-liberty", f"-Wl,-Map={self.tmp}/program.map",
            input=source)
        done = run(PACKAGING / "notices.py", "/", self.tmp / "notices", self.tmp / "program.map", status=1)
        self.assertIn("it links libiberty.a(safe-ctype.o), whose terms", done.stderr)

    def test_character_classes_that_replace_that_part_equal_it(self):
        source = ('#include <stdio.h>\nextern "C" const unsigned short _sch_istable[256];\n'
                  'int main() { for (int bits : _sch_istable) printf("%x\\n", bits); }')
        tables = []
        for origin in ("-liberty", ROOT / "cmake/portable/character_classes.cpp"):
            run("g++", "-std=c++20", "-x", "c++", "-", origin, "-o", self.tmp / "program", input=source)
            tables.append(run(self.tmp / "program").stdout.split())
        self.assertEqual(*tables)
