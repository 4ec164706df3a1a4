"""The first thing that a newcomer types."""

from support import ARCH, ROOT, TestCase, run

KERNELS = ["6.12"]
# It needs the host's build and compilers, which a guest of another architecture does not have.
ARCHITECTURES = [ARCH]


class DevRun(TestCase):
    def test_busy_module_leads_the_table(self):
        self.module("burn_a", cpu=1)
        # The checkout is read-only, and even a build with nothing to do writes a little.
        script = f"""
            mkdir {self.tmp}/upper {self.tmp}/work
            mount -t overlay -o lowerdir=build,upperdir={self.tmp}/upper,workdir={self.tmp}/work \\
                build build
            exec ./dev run top --for 2s"""
        # Ninja looks at thousands of the host's files, which is slow when the host is busy.
        table = run("unshare", "--mount", "sh", "-ec", script, cwd=ROOT, timeout=280).stdout.splitlines()
        heading = next(number for number, line in enumerate(table) if "FUNCTION" in line)
        self.assertEqual({"burn_a", "burn_a_spin"} - set(table[heading + 1].split()), set(), table)
