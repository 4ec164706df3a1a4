#include <gmock/gmock.h>

#include <random>

#include "daemon/export/export.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

// A second in which `hits` of one CPU's samples are of this stack, and the rest of user code.
void add_second_at(Past& past, std::uint32_t rate, const std::string& stack, std::uint64_t hits) {
  std::vector<Samples> samples{{stack, hits}, {"app:main", rate - hits, Context::user}};
  std::erase_if(samples, [](const Samples& some) { return some.count == 0; });
  past.add_at(rate, samples);
}

// Each of two functions runs for a second, and one gets fifteen times the other's samples.
Past one_calm_second_and_one_of_evidence() {
  Past past;
  past.add_at(20,
              {{"m/calm", 20, Context::softirq}, {"m/calm", 2, Context::softirq, 1, "t", "/", 1}});
  past.add_at(300, {{"m/evidence", 300}});
  return past;
}

TEST(VaryingRate, ViewsGoByTimeAndSayWhatTheRatesWere) {
  const Past past = one_calm_second_and_one_of_evidence();
  const v1::TopAnswer top = top_view({}, past.input());
  EXPECT_EQ(top.rows(0).name(), "calm");
  EXPECT_NEAR(top.rows(0).self_cores(), 0.55, 1e-6);
  EXPECT_NEAR(top.rows(1).self_cores(), 0.5, 1e-6);
  EXPECT_EQ(top.coverage().lowest_frequency(), 20U);
  EXPECT_EQ(top.coverage().highest_frequency(), 300U);
  const auto contexts = modules_view({}, past.input()).rows(0).context_cores();
  EXPECT_GT(contexts.at("softirq"), contexts.at("syscall"));
}

TEST(VaryingRate, FoldedCountsArePeriodsOfTheFullRateWhateverTheRateWas) {
  const Past past = one_calm_second_and_one_of_evidence();
  EXPECT_EQ(export_folded({}, past.input(), "").content(),
            "t;calm_[k] 10\nworker;calm_[k] 99\nworker;evidence_[k] 99\n");
}

TEST(VaryingRate, LostSamplesStandForTheirOwnTime) {
  Past past = one_calm_second_and_one_of_evidence();
  CpuTally& cpu = past.add_at(5, {}).cpus[0];
  cpu.unseen = 3;
  cpu.missing = 600 * kMillisecond;
  EXPECT_NEAR(top_view({}, past.input()).coverage().missing_cores(), 0.2, 1e-6);
}

TEST(VaryingRate, WhyFindsLittleInTheNoiseOfTheCalmRateAndStillFindsTrouble) {
  std::mt19937 random(1);
  const auto found_in_100 = [&random](double cores) {
    int found = 0;
    for (int run = 0; run < 100; ++run) {
      Past past;
      for (int second = 0; second < 10; ++second) {
        add_second_at(past, 19, "m/work", std::binomial_distribution<>(19, cores)(random));
      }
      found += why_view({}, past.input()).rows_size();
    }
    return found;
  };
  // A module is a finding from 25% of a CPU on.
  EXPECT_LE(found_in_100(0.18), 2);
  EXPECT_GE(found_in_100(0.40), 97);
}

TEST(VaryingRate, OneSampleOfAnIdleCpuIsNoFinding) {
  Past past;
  past.add_at(5, {{"__seccomp_filter", 1}}).rates.highest = 19;
  EXPECT_EQ(why_view({}, past.input()).rows_size(), 0);
}

TEST(VaryingRate, ADiffOfTwoEqualLoadsIsWithinItsNoise) {
  std::mt19937 random(1);
  int beyond = 0;
  for (int run = 0; run < 200; ++run) {
    std::array<Past, 2> sides;
    for (Past& side : sides) {
      for (const int rate : {19, 19, 19, 19, 19, 19, 299, 299}) {
        add_second_at(side, rate, "f", std::binomial_distribution<>(rate, 0.1)(random));
      }
    }
    const v1::DiffAnswer diff = diff_view({}, sides[0].input(), sides[1].input());
    for (const v1::DiffRow& row : diff.rows()) {
      beyond += row.within_noise() ? 0 : 1;
    }
  }
  EXPECT_LE(beyond, 3);
}

}  // namespace
}  // namespace kheat
