#include "daemon/collect/naming/named_rows.h"

#include <gtest/gtest.h>

#include <sys/syscall.h>

#include "bpf/common/thread.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

// Places in tests/fixtures/kallsyms.txt.
constexpr std::uint64_t kInStartup = 0xffffffff81000070;
constexpr std::uint64_t kInRetFromFork = 0xffffffff81000220;
constexpr std::uint64_t kInMemcpy = 0xffffffff81001310;
constexpr std::uint64_t kInKthread = 0xffffffff81001520;
constexpr std::uint64_t kAfterPanic = 0xffffffff81001700;
constexpr std::uint64_t kInIdle = 0xffffffff81001810;
constexpr std::uint64_t kInTimerEntry = 0xffffffff81003310;
constexpr std::uint64_t kInSoftirq = 0xffffffff81004100;
constexpr std::uint64_t kNobodys = 0xffffffffd0000000;

class NamedRows : public testing::Test {
 protected:
  NamedRows() {
    KallsymsParser parser(false);
    for_each_line(KHEAT_FIXTURES "/kallsyms.txt", [&](std::string_view line) {
      if (!line.ends_with(']')) parser.take(line);
    });
    kernel.start(parser.finish(), mono_from_ns(1));
    raw.cpus = {{{.cpu = 0}}, {{.cpu = 1}}};
  }

  // Leaf first.
  RawRow& sample(std::vector<std::uint64_t> frames, MonoTime time = MonoTime(1s)) {
    const auto& kept = raw.addresses.emplace_back(std::move(frames));
    return raw.rows.emplace_back(RawRow{.thread = {.process = {5}, .tid = 5},
                                        .stack = {.span = {time, time}, .kernel = kept},
                                        .context = Context::kthread,
                                        .samples = 1,
                                        .period = 10});
  }

  void load_program(const std::string& name, std::uint64_t address, MonoTime time) {
    using Kind = GeneratedCodeEvent::Kind;
    kernel.apply({.code = {{Kind::symbol_added, time, 0, 9, address, 64,
                            "bpf_prog_0123456789abcdef_" + name},
                           {Kind::program_loaded, time, 0, 9, 0, 0, "0123456789abcdef", 1}}});
  }

  const Window& name() {
    Namer namer(kernel, user_, cgroups_);
    name_rows(raw, namer, speeds_, window);
    window.catalog = namer.catalog().finish();
    return window;
  }

  // Root first.
  std::string frames(std::size_t row) const {
    const Catalog& catalog = *window.catalog;
    std::string text;
    for (StackId at = window.rows.at(row).stack; at != kNone; at = catalog.stacks[at].caller) {
      text.insert(0, catalog.display_name(catalog.function_of(at)) + (text.empty() ? "" : " "));
    }
    return text;
  }

  std::string payer(std::size_t row) const {
    return window.catalog->images[window.rows.at(row).charged].name;
  }

  KernelCode kernel{{.use_module_tracepoints = false}};
  RawWindow raw;
  Window window;

 private:
  UserStacks user_{{}, std::nullopt};
  CgroupNames cgroups_;
  CpuSpeeds speeds_;
};

TEST_F(NamedRows, ACallThatEndsAFunctionIsNotItsNeighbours) {
  sample({kInMemcpy, kAfterPanic, kInRetFromFork});
  name();
  EXPECT_EQ(frames(0), "ret_from_fork panic memcpy");
}

TEST_F(NamedRows, ManyRowsKeepTheirThreadsAndComeOutMergedByCpu) {
  constexpr std::uint32_t kThreads = 700;
  for (std::uint32_t i = 0; i < 2 * kThreads; ++i) {
    const std::uint32_t tid = 1 + i % kThreads;
    RawRow& row = sample({tid % 3 == 0 ? kInMemcpy : kInKthread, kInRetFromFork});
    row.thread = {.process = {1 + tid % 90}, .tid = tid};
    row.cpu = tid % 2;
  }
  name();
  ASSERT_EQ(window.rows.size(), kThreads);
  EXPECT_TRUE(std::ranges::is_sorted(window.rows, {}, &Row::cpu));
  for (std::size_t i = 0; i < kThreads; ++i) {
    const Row& row = window.rows[i];
    const std::uint32_t tid = window.catalog->threads[row.thread].tid;
    EXPECT_EQ(row.cpu, tid % 2);
    EXPECT_EQ(row.weight.samples, 2U);
    EXPECT_EQ(frames(i).ends_with("memcpy"), tid % 3 == 0);
  }
}

TEST_F(NamedRows, ASystemCallIsNamedByItsNumberButAnInterruptInItIsNot) {
  const auto call = [&](std::vector<std::uint64_t> frames, std::uint16_t system_call) {
    RawRow& row = sample(std::move(frames));
    row.context = Context::syscall;
    row.system_call = system_call;
    row.thread.tid = static_cast<std::uint32_t>(raw.rows.size());
  };
  call({kInMemcpy, kInRetFromFork}, SYSTEM_CALL_NATIVE + SYS_openat);
  call({kInMemcpy, kInRetFromFork}, SYSTEM_CALL_NATIVE + 1000);
  call({kInMemcpy, kInRetFromFork}, SYSTEM_CALL_UNKNOWN);
  call({kInMemcpy, kInRetFromFork}, SYSTEM_CALL_KILLED);
  call({kInMemcpy, kInTimerEntry, kInRetFromFork}, SYSTEM_CALL_NATIVE + 1000);
  const Catalog& catalog = *name().catalog;
  std::string entries;
  for (const Row& row : window.rows) entries += catalog.labels[catalog.works[row.work].entry] + ',';
  EXPECT_EQ(entries, "openat,syscall 1000,[system call],[fatal signal],[interrupt],");
}

TEST_F(NamedRows, AnInterruptOfAWorkerIsNotForItsClient) {
  sample({kInMemcpy, kInRetFromFork}).client = 1;
  sample({kInMemcpy, kInTimerEntry, kInRetFromFork}).client = 1;
  const Catalog& catalog = *name().catalog;
  ASSERT_EQ(window.rows.size(), 2);
  for (const Row& row : window.rows) {
    EXPECT_EQ(catalog.threads[row.thread].on_behalf, row.context == Context::kthread);
  }
}

TEST_F(NamedRows, AnInterruptedFirstInstructionIsNotItsNeighbours) {
  sample({kInSoftirq, kInTimerEntry, kAfterPanic, kInRetFromFork});
  EXPECT_EQ(name().rows.at(0).context, Context::softirq);
  EXPECT_EQ(frames(0), "ret_from_fork after_panic asm_sysvec_apic_timer_interrupt __do_softirq");
}

TEST_F(NamedRows, AStackThatBreaksOffIsMarked) {
  sample({kInMemcpy, kInKthread});
  sample({kInMemcpy, kNobodys});
  name();
  EXPECT_EQ(frames(0), "[truncated] kthread memcpy");
  EXPECT_EQ(frames(1), "[truncated] [unknown] memcpy");
  EXPECT_EQ(payer(1), "[unknown]");
}

TEST_F(NamedRows, OnlyAStackThatIsCutForItsDepthCountsAgainstThatBound) {
  sample({kInMemcpy, kInKthread});
  sample(std::vector(127, kInMemcpy)).samples = 3;
  EXPECT_EQ(name().bounds, (decltype(window.bounds){{Bound::kernel_stack_depth, 3}}));
}

TEST_F(NamedRows, CodeThatNothingReportsIsNamedByItsCaller) {
  sample({kNobodys, kInKthread, kInRetFromFork});
  name();
  EXPECT_EQ(frames(0), "ret_from_fork kthread [code called by kthread]");
  EXPECT_EQ(payer(0), "[unknown]");
}

TEST_F(NamedRows, ProgramsAtOneAddressKeepTheirOwnSamples) {
  load_program("first", kNobodys, MonoTime(1s));
  load_program("second", kNobodys, MonoTime(3s));
  sample({kInMemcpy, kNobodys + 8, kInRetFromFork}, MonoTime(2s));
  sample({kInMemcpy, kNobodys + 8, kInRetFromFork}, MonoTime(4s));
  sample({kInMemcpy, kNobodys + 8, kInRetFromFork}, MonoTime(2s)).stack.span.last = MonoTime(4s);
  name();
  EXPECT_EQ(payer(0), "first");
  EXPECT_EQ(payer(1), "second");
  EXPECT_EQ(payer(2), "[unknown]");
}

TEST_F(NamedRows, InterruptsOnAnIdleCpuAreWorkAndTheRestIsIdle) {
  sample({kInIdle, kInStartup}).idle_task = true;
  sample({kInSoftirq, kInTimerEntry, kInIdle, kInStartup}).idle_task = true;
  ASSERT_EQ(name().rows.size(), 1U);
  EXPECT_EQ(window.rows[0].context, Context::softirq);
  EXPECT_EQ(window.cpus[0].idle, 1U);
}

TEST_F(NamedRows, GuestTimeIsNobodysCost) {
  sample({}).context = Context::guest;
  EXPECT_EQ(name().rows.at(0).charged, kNone);
  EXPECT_EQ(frames(0), "[guest]");
}

TEST_F(NamedRows, CyclesBecomeTimeAtEachCpusOwnSpeed) {
  window.event = SamplingEvent::cycles;
  raw.cpus[0].slowest = raw.cpus[0].fastest = 4;
  raw.cpus[1].slowest = raw.cpus[1].fastest = 0.5;
  sample({kInMemcpy, kInRetFromFork}).period = 3000;
  sample({kInKthread, kInRetFromFork}).period = 400;
  sample({kInKthread, kInRetFromFork}).period = 600;
  RawRow& slow = sample({kInMemcpy, kInRetFromFork});
  slow.period = 1000;
  slow.cpu = 1;
  ASSERT_EQ(name().rows.size(), 3U);
  EXPECT_EQ(window.rows[0].weight, (Weight{1, 750, 3000}));
  EXPECT_EQ(window.rows[1].weight, (Weight{2, 250, 1000}));
  EXPECT_EQ(window.rows[2].weight, (Weight{1, 2000, 1000}));
}

}  // namespace
}  // namespace kheat
