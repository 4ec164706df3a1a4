#include "daemon/query/findings/why.h"

#include <gmock/gmock.h>

#include "common/error.h"
#include "daemon/query/findings/trouble_meter.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint64_t kMillis = 1'000'000;
const Samples kUserWork{"app:main", 60, Context::user, 7, "app", "/app.service"};
const Samples kForking{"__x64_sys_clone kernel_clone=process copy_process=process",
                       70,
                       Context::syscall,
                       9,
                       "loop.sh",
                       "/cron.service",
                       1};

void add_seconds(Past& past, int seconds, const std::vector<Samples>& samples,
                 const HostFacts& facts = {}) {
  while (seconds-- > 0) past.add(samples).facts = facts;
}

v1::WhyAnswer why_of(const QueryInput& input, const v1::Filter& filter = {}) {
  v1::WhyRequest request;
  *request.mutable_filter() = filter;
  return why_view(request, input);
}

v1::WhyAnswer why_of(const std::vector<Samples>& samples, const HostFacts& facts = {}) {
  Past past;
  add_seconds(past, 5, samples, facts);
  return why_of(past.input());
}

std::vector<std::string> finding_ids(const v1::WhyAnswer& answer) {
  std::vector<std::string> ids;
  for (const v1::Finding& finding : answer.rows()) ids.push_back(finding.id());
  return ids;
}

TEST(Why, EachRuleIsFoundWhereItIsMostOfAWorkloadAndNotWhereItIsLittle) {
  const std::map<std::string, std::string> stacks{
      {"costly-tracer", "kprobe_ftrace_handler trace_call_bpf"},
      {"slow-clocksource", "ktime_get read_hpet"},
      {"seccomp", "__seccomp_filter"},
      {"audit", "__audit_syscall_exit audit_filter_rules.constprop.0"},
      {"firewall-rules", "nf_hook_slow ip_tables/ipt_do_table"},
      {"conntrack", "nf_conntrack/nf_conntrack_in"},
      {"compaction", "asm_exc_page_fault try_to_compact_pages"},
      {"reclaim", "do_mem_abort try_to_free_pages shrink_node"},
      {"fork-storm", "do_exit"},
      {"lock-contention", "_raw_spin_lock queued_spin_lock_slowpath"},
      {"interrupt-storm", "asm_common_interrupt handle_irq_event e1000e/e1000_intr"},
      {"tlb-shootdowns", "flush_tlb_mm_range"},
      {"page-faults", "asm_exc_page_fault handle_mm_fault"},
      {"mitigations", "do_syscall_64 srso_alias_safe_ret"},
      {"context-switches", "schedule __schedule"}};
  for (const FindingRule& rule : finding_rules()) {
    if (rule.signs == 0) continue;
    Samples samples{
        stacks.at(std::string(rule.id)), 80, Context::syscall, 7, "app", "/app.service"};
    const v1::WhyAnswer ill = why_of({kUserWork, samples});
    ASSERT_THAT(finding_ids(ill), ElementsAre(rule.id));
    EXPECT_DOUBLE_EQ(ill.rows(0).cores(), 0.8);
    EXPECT_EQ(ill.rows(0).processes(0).name(), "app");
    EXPECT_EQ(ill.rows(0).DebugString().find("{function}"), std::string::npos);
    samples.count = 5;
    EXPECT_EQ(why_of({kUserWork, samples}).summary(), "Nothing is wrong.") << rule.id;
  }
}

TEST(Why, SaysSinceWhenWhatIsUsualAndWhatChangedThoughThatLiesBeforeTheRange) {
  Past past;
  Samples little = kForking;
  little.count = 2;
  little.thread = "cron";
  add_seconds(past, 400, {kUserWork, little});
  add_seconds(past, 420, {kUserWork, kForking}, {{{FactKind::forks}, 2400}});
  const WallTime began = Past::kStart + 400s;
  past.happened = {
      {.time = began - 1h, .kind = EventKind::load, .name = "old", .image_kind = ImageKind::module},
      {.time = began - 5s, .kind = EventKind::load, .name = "new", .image_kind = ImageKind::module},
      {.time = began + 9s, .kind = EventKind::cpu_offline, .name = "cpu 1"}};
  const v1::WhyAnswer answer = why_of(past.input({began + 410s, began + 420s}));
  ASSERT_THAT(finding_ids(answer), ElementsAre("fork-storm"));
  const v1::Finding& storm = answer.rows(0);
  EXPECT_EQ(storm.since_unix_ns(), ns_of(began));
  EXPECT_FALSE(storm.since_at_least() || storm.has_until_unix_ns());
  EXPECT_DOUBLE_EQ(storm.usual_cores(), 0.02);
  EXPECT_EQ(storm.subsystem(), "process");
  EXPECT_EQ(storm.syscalls(0).name(), "clone");
  EXPECT_EQ(storm.processes(0).pid(), 9);
  EXPECT_EQ(storm.cgroups(0).name(), "/cron.service");
  ASSERT_EQ(storm.changes_size(), 2);
  EXPECT_EQ(storm.changes(0).what(), "module new was loaded");
  EXPECT_EQ(storm.changes(1).what(), "loop.sh began to use the CPU");
  EXPECT_THAT(storm.evidence(1), HasSubstr("2,400 new processes"));
}

TEST(Why, ClaimsNoStartAndNoUsualCostThatHistoryDoesNotShow) {
  const v1::Finding storm = why_of({kForking}).rows(0);
  EXPECT_TRUE(storm.since_at_least());
  EXPECT_FALSE(storm.has_usual_cores());
  EXPECT_THAT(storm.changes(), IsEmpty());
}

TEST(Why, ALongRangeDoesNotDiluteAnEpisodeAndAMomentIsNone) {
  Past past;
  add_seconds(past, 300, {kUserWork});
  add_seconds(past, 3, {kUserWork, kForking});
  add_seconds(past, 300, {kUserWork});
  EXPECT_THAT(finding_ids(why_of(past.input())), IsEmpty());
  EXPECT_THAT(why_of(past.input()).notices(), ElementsAre(HasSubstr("fork-storm for 3 s")));
  add_seconds(past, 20, {kUserWork, kForking});
  add_seconds(past, 300, {kUserWork});
  const v1::Finding storm = why_of(past.input()).rows(0);
  EXPECT_DOUBLE_EQ(storm.cores(), 0.7);
  EXPECT_EQ(storm.since_unix_ns(), ns_of(Past::kStart + 603s));
  EXPECT_EQ(storm.until_unix_ns(), ns_of(Past::kStart + 623s));
}

TEST(Why, ASampleCountsForItsCauseAndNotAlsoForTheEffect) {
  Samples faults = kForking;
  faults.stack = "asm_exc_page_fault handle_mm_fault";
  const v1::WhyAnswer answer = why_of({kForking, faults});
  ASSERT_THAT(finding_ids(answer), ElementsAre("fork-storm"));
  EXPECT_DOUBLE_EQ(answer.rows(0).cores(), 1.4);
}

TEST(Why, OneIllServiceShowsOnABusyHostAndAFilterLeavesTheJudgementAlone) {
  Samples busy = kUserWork;
  busy.count = 6000;
  Past past;
  add_seconds(
      past, 5,
      {busy, kForking, {"asm_exc_page_fault", 300, Context::syscall, 7, "app", "/app.service"}});
  EXPECT_THAT(finding_ids(why_of(past.input())), ElementsAre("fork-storm"));
  v1::Filter filter;
  filter.add_cgroups("app.service");
  filter.set_kernel(true);
  EXPECT_THAT(finding_ids(why_of(past.input(), filter)), IsEmpty());
  filter.set_measure("waits");
  EXPECT_THROW(why_of(past.input(), filter), UsageError);
}

TEST(Why, AnInterruptedProcessSuffersAndIsNotBlamed) {
  const v1::Finding firewall =
      why_of({kUserWork,
              {"app:main handle_softirqs nf_tables/nft_do_chain", 40, Context::softirq, 7, "app"}})
          .rows(0);
  EXPECT_THAT(firewall.processes(), IsEmpty());
  EXPECT_EQ(firewall.suffering_processes(0).name(), "app");
  EXPECT_DOUBLE_EQ(firewall.suffering_processes(0).of_own_time(), 0.4);
}

TEST(Why, NamesAKnownLock) {
  const v1::Finding lock =
      why_of({{"vm_mmap_pgoff down_write_killable rwsem_down_write_slowpath osq_lock", 50}})
          .rows(0);
  EXPECT_THAT(lock.evidence(1), HasSubstr("mmap_lock"));
  EXPECT_THAT(lock.command(), ElementsAre("tree", "--callers", "rwsem_down_write_slowpath"));
}

TEST(Why, ThreadsThatSleepOnMmapLockShowByFewSamples) {
  const Samples faults{"asm_exc_page_fault handle_mm_fault", 90};
  EXPECT_THAT(finding_ids(why_of({faults})), ElementsAre("page-faults"));
  const v1::WhyAnswer answer = why_of({faults, {"__vm_munmap rwsem_down_write_slowpath", 4}});
  ASSERT_THAT(finding_ids(answer), ElementsAre("lock-contention"));
  EXPECT_DOUBLE_EQ(answer.rows(0).cores(), 0.94);
}

TEST(Why, OneStreamMaySpinOnItsSocketsLockAndManySendersMayNot) {
  Samples spinning{"ksys_read tcp_recvmsg=network queued_spin_lock_slowpath=shared", 40};
  const Samples copying{"ksys_read tcp_recvmsg=network", 100};
  EXPECT_THAT(finding_ids(why_of({copying, spinning})), IsEmpty());
  spinning.count = 200;
  EXPECT_THAT(finding_ids(why_of({copying, spinning})), ElementsAre("lock-contention"));
}

TEST(Why, MovingDataIsHealthyAndOtherHeavyKernelWorkIsExplained) {
  const v1::WhyAnswer copy =
      why_of({{"ksys_write ext4/ext4_file_write_iter=filesystem copy_from_user=shared", 95},
              {"kthread balance_pgdat shrink_node=memory", 30, Context::kthread, 50, "kswapd0"},
              {"handle_softirqs tcp_v4_rcv=network", 70, Context::softirq}});
  EXPECT_EQ(copy.summary(), "Nothing is wrong.");
  EXPECT_EQ(copy.subsystems(0).name(), "filesystem");

  const v1::WhyAnswer walk =
      why_of({{"__x64_sys_statx=filesystem", 90, Context::syscall, 3, "du*"}});
  ASSERT_THAT(finding_ids(walk), ElementsAre("kernel-time"));
  EXPECT_EQ(walk.rows(0).subsystem(), "filesystem");
  EXPECT_EQ(walk.rows(0).syscalls(0).name(), "statx");
  EXPECT_THAT(walk.rows(0).command(), ElementsAre("tree", "--kernel", "--comm", "du\\*"));
}

TEST(Why, FileDataIsHealthyWhicheverCallMovesIt) {
  for (const std::string stack :
       {"__x64_sys_close do_writepages brd/brd_submit_bio=block",
        "__x64_sys_openat ext4/ext4_setattr=filesystem truncate_inode_pages_range=memory",
        "__x64_sys_fadvise64 page_cache_ra_unbounded xfs/xfs_vm_readahead=filesystem"}) {
    EXPECT_EQ(why_of({{stack, 60}}).summary(), "Nothing is wrong.") << stack;
  }
  EXPECT_THAT(finding_ids(why_of({{"__x64_sys_close ext4/ext4_release_file=filesystem", 60}})),
              ElementsAre("hot-module"));
}

TEST(Why, ASlowClockCostsTheWholeOfTheCallsThatReadIt) {
  const Samples calls{"__x64_sys_clock_gettime copy_to_user", 70};
  EXPECT_THAT(finding_ids(why_of({calls})), ElementsAre("kernel-time"));
  for (const std::uint64_t reading : {4, 20}) {
    const v1::WhyAnswer answer =
        why_of({calls, {"__x64_sys_clock_gettime xen_clocksource_get_cycles", reading}});
    ASSERT_THAT(finding_ids(answer), ElementsAre("slow-clocksource"));
    EXPECT_DOUBLE_EQ(answer.rows(0).cores(), static_cast<double>(70 + reading) / 100);
  }
}

TEST(Why, ABuiltInIsBlamedAsAModuleIs) {
  for (const std::string stack :
       {"kthread zfs/arc_evict=filesystem", "kthread arc_evict=filesystem:zfs"}) {
    const v1::WhyAnswer answer = why_of({{stack, 90, Context::kthread, 3, "arc_evict"}});
    ASSERT_THAT(finding_ids(answer), ElementsAre("hot-module"));
    EXPECT_EQ(answer.rows(0).module(), "zfs");
  }
}

TEST(Why, WithheldTimeComesFromTheKernelsCounts) {
  const v1::WhyAnswer quota =
      why_of({kUserWork}, {{{FactKind::throttled, "/app.service"}, 400 * kMillis},
                           {{FactKind::throttled, "/app"}, 20 * kMillis}});
  ASSERT_THAT(finding_ids(quota), ElementsAre("cpu-throttled"));
  EXPECT_DOUBLE_EQ(quota.rows(0).suffering_processes(0).cores(), 0.4);
  EXPECT_THAT(finding_ids(why_of({kUserWork}, {{{FactKind::memory_pressure}, 700 * kMillis}})),
              ElementsAre("memory-pressure"));

  Past past;
  for (int i = 0; i < 5; ++i) past.add({kUserWork}).cpus[0].steal = 300ms;
  const v1::WhyAnswer stolen = why_of(past.input());
  ASSERT_THAT(finding_ids(stolen), ElementsAre("steal"));
  EXPECT_DOUBLE_EQ(stolen.rows(0).cores(), 0.3);
  EXPECT_THAT(stolen.rows(0).processes(), IsEmpty());
  EXPECT_EQ(stolen.rows(0).suffering_processes(0).name(), "app");
}

TEST(Why, GivesNoAllClearForWhatItCouldNotJudge) {
  Past past;
  EXPECT_THAT(why_of(past.input()).summary(), HasSubstr("Too little"));
  past.add({kUserWork}).kernel_hidden = true;
  EXPECT_THAT(why_of(past.input()).summary(), HasSubstr("cannot be judged"));
}

}  // namespace
}  // namespace kheat
