#include "daemon/query/views/diff.h"

#include <gmock/gmock.h>

#include <random>

#include "common/error.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/origin.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

v1::DiffAnswer compared(const Past& before, const Past& after, const std::string& by = {},
                        std::uint32_t limit = 0) {
  v1::DiffRequest request;
  request.set_by(by);
  request.set_limit(limit);
  return diff_view(request, before.input(), after.input());
}

TEST(Diff, ComparesPerSecondCoveredAndPutsGrowthFirst) {
  Past before;
  for (int i = 0; i < 4; ++i) {
    before.add({{"steady", 50}, {"gone", 30}, {"wobbly", 10}});
    before.skip(kMinute);
  }
  Past after;
  after.add({{"steady", 50}, {"new", 40}, {"wobbly", 13}});

  const v1::DiffAnswer diff = compared(before, after);
  EXPECT_THAT(row_names(diff), testing::ElementsAre("new", "wobbly", "steady", "gone"));
  EXPECT_DOUBLE_EQ(row_named(diff, "steady").before_cores(), 0.5);
  EXPECT_DOUBLE_EQ(row_named(diff, "gone").change_cores(), -0.3);
  for (const v1::DiffRow& row : diff.rows()) {
    EXPECT_EQ(row.within_noise(), row.name() == "steady" || row.name() == "wobbly") << row.name();
  }
  EXPECT_THAT(row_names(compared(before, after, "function", 2)),
              testing::ElementsAre("new", "gone"));
}

TEST(Diff, ChargesModulesAndKnowsProcessesByName) {
  Past before;
  before.add({{"xfs/write memcpy", 10, Context::syscall, 1}});
  Past after;
  after.add(
      {{"xfs/write memcpy", 30, Context::syscall, 2}, {"xfs/write", 30, Context::syscall, 3}});
  for (const char* by : {"module", "process"}) {
    const v1::DiffAnswer diff = compared(before, after, by);
    ASSERT_EQ(diff.rows_size(), 1) << by;
    EXPECT_DOUBLE_EQ(diff.rows(0).change_cores(), 0.5) << by;
  }
}

TEST(Diff, ACompilersCopiesOfAFunctionAreOneRowBetweenBuilds) {
  Past before;
  before.next_build = "aa";
  before.add({{"finish_task_switch", 30}, {"only.isra.0", 20}, {"m/f", 9}, {"app:pkg.part", 1}});
  Past after;
  after.next_build = "bb";
  after.add({{"finish_task_switch.isra.0", 25},
             {"finish_task_switch.isra.0.cold", 5},
             {"only.isra.0", 20},
             {"other/f.part.1", 9},
             {"app:pkg", 1}});
  const v1::DiffAnswer diff = compared(before, after);
  EXPECT_THAT(row_names(diff), testing::ElementsAre("f.part.1", "pkg", "finish_task_switch",
                                                    "only.isra.0", "pkg.part", "f"));
  EXPECT_EQ(row_named(diff, "finish_task_switch").after_samples(), 30);
}

TEST(Diff, WithinOneBuildEachCopyKeepsItsRow) {
  Past past;
  past.next_build = "aa";
  past.add({{"m/f", 30}, {"m/f.cold", 20}});
  EXPECT_THAT(row_names(compared(past, past)), testing::ElementsAre("f", "f.cold"));
}

TEST(Diff, KnowsTheSuffixesOfGccAndClang) {
  for (const char* name :
       {"f", "f.isra.0", "f.constprop.12", "f.part.0", "f.cold", "f.cold.1", "f.lto_priv.0",
        "f.llvm.1234567890123456789", "f.part.0.constprop.0.isra.0.cold", "f [clone .cold]",
        "f [clone .isra.0] [clone .cold]"}) {
    EXPECT_EQ(without_clone_suffixes(name), "f") << name;
  }
  for (const char* name : {"main.func1.2", "strings.part", "libc.so.6+0x10", ".cold", "12", ""}) {
    EXPECT_EQ(without_clone_suffixes(name), name);
  }
}

TEST(Diff, NamesTheRunningKernelOnlyForVersion1HistorySinceTheBoot) {
  v1::Coverage coverage;
  coverage.set_from_unix_ns(ns_of(wall_now() - 3650 * kDay));
  name_this_machine(coverage, {""});
  EXPECT_TRUE(coverage.has_host());
  EXPECT_FALSE(coverage.has_kernel_release());
  coverage.set_from_unix_ns(ns_of(wall_now()));
  name_this_machine(coverage, {""});
  EXPECT_EQ(coverage.kernel_release(), origin_of(Past{}).at("kernel"));
}

TEST(Diff, NamesTheKernelsThatWindowsName) {
  Past past;
  for (const char* kernel : {"6.1.0", "6.1.0", "6.12.0"}) {
    past.add({{"f"}}).host = std::make_shared<const Host>(Host{"db1", kernel});
  }
  EXPECT_EQ(diff_view({}, past.input(), past.input()).before().kernel_release(), "6.1.0, 6.12.0");
}

TEST(Diff, SamplingAloneRarelyLeavesTheNoiseEvenAtDifferentRates) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same samples every run
  const auto sampled = [&](int speed) {
    std::vector<Samples> samples;
    samples.reserve(1000);
    for (int i = 0; i < 1000; ++i) {
      samples.push_back(
          {"f" + std::to_string(i), std::poisson_distribution<std::uint64_t>(30 * speed)(random)});
    }
    Past past;
    for (Row& row : past.add(samples).rows) row.weight.value /= speed;
    return past;
  };
  const v1::DiffAnswer diff = compared(sampled(1), sampled(10));
  const auto beyond = [&](double share) {
    return std::count_if(diff.rows().begin(), diff.rows().end(), [&](const v1::DiffRow& row) {
      return std::abs(row.change_cores()) > share * row.noise_cores();
    });
  };
  EXPECT_LE(beyond(1), 10);
  EXPECT_NEAR(static_cast<double>(beyond(1.0 / 3)), 317, 60) << "one standard deviation";
}

TEST(Diff, ASideWithoutDataIsAnErrorAndNotZero) {
  Past some;
  some.add({{"f"}});
  EXPECT_THROW(compared(Past{}, some), Error);
  EXPECT_THROW(compared(some, Past{}), Error);
}

}  // namespace
}  // namespace kheat
