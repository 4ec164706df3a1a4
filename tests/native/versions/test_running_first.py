"""Java and JavaScript in another user's container that was running before kheatd. For the matrix."""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import test_java
import test_javascript
from support import run, wait_for
from support.conda import conda_prefix
from support.user_code import UserCodeTest, matching, user_stacks


class RunningFirst(UserCodeTest):
    def daemon_after(self, prefix, script, command, pattern):
        """The runtime is in /mnt, where the host has nothing. The shared daemon only tells when it is warm."""
        self.tmp.chmod(0o755)
        shutil.copy(script, self.tmp)
        container = self.spawn("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                               f"mount --bind {prefix} /mnt && exec setpriv --reuid 1234 --pdeathsig KILL {command}",
                               cwd=self.tmp)
        self.wait_for_stack(None, pattern)
        daemon = self.daemon("--frequency", 999, pid=container.pid)
        self.wait_for_stack(None, pattern, daemon)
        return daemon

    def test_java(self):
        prefix = conda_prefix("openjdk=21")
        run(prefix / "bin/javac", "-d", self.tmp, test_java.SOURCES / "Grind.java")
        pattern = test_java.TO_MAIN + r"Grind.main \(Grind.java:6\);Grind.shift .*;Grind.feed .*;Grind.mill "
        daemon = self.daemon_after(prefix, test_java.SOURCES / "Grind.java", "/mnt/lib/jvm/bin/java -XX:-UsePerfData "
                                   "'-XX:CompileCommand=dontinline,Grind::*' Grind 300", pattern)
        self.assertMostly(self.profile(daemon=daemon, samples=300), pattern, 0.95)
        wait_for(lambda: matching(user_stacks(daemon.stacks("--off-cpu", "--for", "1s")),
                                  r"^\w*clone3?;[^[]*;java.lang.ref.Finalizer\$FinalizerThread.run \(Finalizer.java:\d+\);"),
                 "a thread that has waited since before kheatd")

    def test_javascript(self):
        pattern = test_javascript.TO_JAVASCRIPT + r"outer .*;middle .*;leaf "
        daemon = self.daemon_after(conda_prefix("nodejs=24"), test_javascript.SOURCES / "chain.js",
                                   "env OPENSSL_CONF=/dev/null /mnt/bin/node chain.js", pattern)
        self.assertMostly(self.profile(daemon=daemon, samples=300), pattern)
