"""Known waits for each kind of lock, beside the module's own timing."""

from support import Daemon, Machine, Module, TestCase, row
from support.events import contending, take_contenders_wait
from support.machine import PREEMPT_RT

MATRIX_ONLY = True
# Under a hypervisor that it has no way to wait for, the kernel spins without passing a tracepoint.
MACHINE = Machine(cpus=3, pmu=False, bare_metal=True)


class Locks(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(Module("contender"))
        cls.kheatd = cls.enterClassContext(Daemon(config='[trace]\nalways = ["locks"]'))

    def waits(self, *locks, options=(), **timing):
        take_contenders_wait()
        return self.kheatd.json("locks", "--function", "contender_wait", *options, "--", *contending(*locks, **timing))

    def test_known_waits_come_out_within_5_percent_with_their_lock_caller_and_holder(self):
        for lock, name, kind, holder, on_rt in [
                ("mutex", "contender_mutex", "mutex", "holder", "rt-mutex"),
                ("read", "contender_rwsem", "rwsem:R", "holder", "rwlock-rt:R"),
                ("write", "contender_rwsem", "rwsem:W", "[readers]", "rwlock-rt:W"),
                ("semaphore", "contender_semaphore", "semaphore", None, "semaphore"),
                ("rwlock", "contender_rwlock", "rwlock:W", None, None),
                ("spinlock", "contender_spinlock", "spinlock", None, "rt-mutex")]:
            if PREEMPT_RT and not on_rt:
                continue
            with self.subTest(lock):
                waits = self.waits(*[lock] * 5)["rows"][0]
                self.assertEqual([waits[key] for key in ("lock", "kind", "caller", "module", "count")],
                                 [name, on_rt if PREEMPT_RT else kind, "contender_wait", "contender", 5])
                timed = take_contenders_wait()
                print(f"{lock}: {waits['total_ms']:.1f} ms traced, {timed:.1f} ms timed")
                self.assertAlmostEqual(waits["total_ms"] / timed, 1, delta=0.05)
                self.assertGreaterEqual(waits["max_ms"], timed / 5 * 0.95)
                if not PREEMPT_RT or lock == "mutex":
                    self.assertEqual({each["name"] for each in waits["holders"]}, {holder} - {None})

    def test_well_known_locks_have_their_names(self):
        known = ["mmap_lock", "i_rwsem", "i_mmap_rwsem", "i_lock", "i_pages", "page_table_lock", "siglock",
                 "file_lock", "zone_lock"]
        answer = self.waits(*known, "parent")
        self.assertEqual({each["lock"]: each["count"] for each in answer["rows"] if each["max_ms"] > 50},
                         {**dict.fromkeys(known, 1), "mmap_lock": 2})

    def test_a_lock_without_a_symbol_of_its_own_gets_no_neighbours(self):
        waits = self.waits("member", "allocated")["rows"][0]
        self.assertEqual((waits["lock"], waits["caller"], waits["count"]), ("[unnamed]", "contender_wait", 2))

    def test_the_waits_are_a_measure_like_any_other(self):
        since = self.kheatd.catch_up()
        by_process = self.waits("mutex", "mutex", options=("--by", "process"))
        self.assertEqual(row(by_process, "sh")["lock"], "contender_mutex")
        modules = self.kheatd.json("modules", "--measure", "locks", "--since", since, "--syscall", "write")
        self.assertEqual(row(modules, "contender")["hottest_function"], "contender_wait")
        report = self.kheatd.kheat("export", "--format", "html", "--since", since).stdout
        self.assertRegex(report, r'\["contender_mutex","\S*mutex","contender_wait","contender"')
        stack = by_process["rows"][0]["stacks"][0]["frames"]
        self.assertEqual(stack[:2], ["contender_wait [contender]", "contender_write [contender]"])

    def test_why_names_a_lock_that_the_samples_do_not_see(self):
        why = self.kheatd.json("why", "--", *contending(*["mutex"] * 24, milliseconds=500))
        finding = row(why, id="lock-contention")
        self.assertRegex(" ".join(finding["evidence"]), r"contender_mutex .* in contender_wait, for contender.* by holder")
        self.assertEqual((finding["processes"][0]["name"], finding["command"]), ("sh", ["locks"]))
        self.assertRegex(self.kheatd.kheat("locks").stdout, r"contender_mutex +\S*mutex +contender_wait")
