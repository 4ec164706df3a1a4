#include "daemon/kernel/sampling/cpu_accounting.h"

#include <gtest/gtest.h>

namespace kheat {
namespace {

constexpr std::uint64_t kPeriodAt99Hz = (kSecond / 99).count();

DrainedCpu saw(std::uint64_t samples, std::uint64_t period) {
  return {.all_samples = samples, .all_period = samples * period};
}

TEST(CpuAccounting, SamplesThatSlipIntoTheNextWindowAreNotUnseen) {
  CpuAccounting accounting;
  for (const std::uint64_t samples : {98, 100, 99, 98, 99, 100}) {
    const RawCpu cpu = accounting.settle(saw(samples, kPeriodAt99Hz), {0, kSecond.count(), kSecond},
                                         {}, kPeriodAt99Hz);
    EXPECT_EQ(cpu.tally.unseen, 0U);
  }
}

TEST(CpuAccounting, WithheldSamplesAddUpToTheCount) {
  CpuAccounting accounting;
  std::uint64_t unseen = 0;
  for (int second = 0; second < 10; ++second) {
    unseen +=
        accounting.settle(saw(9, kPeriodAt99Hz), {0, kSecond.count(), kSecond}, {}, kPeriodAt99Hz)
            .tally.unseen;
  }
  EXPECT_NEAR(static_cast<double>(unseen), 900, 1);
}

TEST(CpuAccounting, ShortCyclePeriodsOfARestingCpuDoNotInflateUnseen) {
  CpuAccounting accounting;
  accounting.settle(saw(99, 30'000'000), {0, 99 * 30'000'000ULL + 20'000'000, kSecond}, {}, 0);
  EXPECT_EQ(accounting.settle(saw(50, 1000), {0, 50'000, kSecond}, {}, 0).tally.unseen, 0U);
}

TEST(CpuAccounting, BusyTimeLeavesOutIdleIowaitAndSteal) {
  const auto before =
      parse_cpu_times("cpu  9 9 9 9 9 9 9 9\ncpu3 1 0 1 100 10 0 0 5 0 0\nintr 1\n");
  const auto after =
      parse_cpu_times("cpu  9 9 9 9 9 9 9 9\ncpu3 9 0 9 130 20 0 0 20 0 0\nintr 1\n");
  CpuAccounting accounting(before.at(3));
  const RawCpu cpu = accounting.settle({}, {3, 0, kSecond}, after.at(3), 0);
  EXPECT_EQ(cpu.busy_time, 450 * kMillisecond);
  EXPECT_EQ(cpu.tally.steal, 150 * kMillisecond);
}

}  // namespace
}  // namespace kheat
