#include <gmock/gmock.h>

#include "daemon/alerts/rules/quiet_detector.h"
#include "tests/unit/alerts/auto_traffic.h"

namespace kheat {
namespace {

std::function<double()> steady(double cores) {
  return [cores] { return cores; };
}

TEST(RateNeed, ARiseGetsTheFullRateThenEvidenceAndFiresAsSoonAsEver) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Traffic traffic(hot_module_rule());
    AutoTraffic host({&traffic});
    host.sample(steady(0.002), 30, random);
    EXPECT_GE(host.sample(steady(0.5), 3, random), 99U) << seed;
    std::uint32_t at_firing = 0;
    for (int second = 3; second < 10 && traffic.fired() == 0; ++second) {
      at_firing = host.sample(steady(0.5), 1, random);
    }
    EXPECT_EQ(traffic.fired(), 1) << seed;
    EXPECT_EQ(at_firing, 299U) << seed;
    EXPECT_EQ(host.sample(steady(0.5), 10, random), 99U) << seed;
    EXPECT_EQ(traffic.tracker.rate_need().reason, "rule hot-module is firing for module zfs");
    EXPECT_EQ(host.sample(steady(0), 30, random), 19U) << seed;
    EXPECT_EQ(traffic.resolved(), 1) << seed;
  }
}

TEST(RateNeed, EvidenceStartsOnlyShortlyBeforeALongRuleFires) {
  Traffic traffic(rule_above("25%", kMinute));
  traffic.hold(0, 100);
  int seconds = 0;
  for (; traffic.fired() == 0; traffic.hold(0.275, 1)) {
    seconds += traffic.tracker.rate_need().level == RateLevel::evidence ? 1 : 0;
  }
  EXPECT_EQ(seconds, 5);
}

TEST(RateNeed, AUsualCostLeavesTheHostCalm) {
  for (const double usual : {0.02, 0.4}) {
    std::mt19937 random(1);
    Traffic traffic(hot_module_rule());
    traffic.hold(usual, 2 * 3600);
    AutoTraffic host({&traffic});
    host.sample(steady(usual), 3600, random);
    EXPECT_LT(host.mean_rate(), 23) << usual;
  }
}

TEST(RateNeed, TheNoiseOfTheCalmRateFiresNoMoreOftenThanThatOfTheFullRate) {
  for (const auto& [span, cores] : {std::pair(1, 0.10), {1, 0.15}, {3, 0.20}}) {
    std::mt19937 random(1);
    Traffic fixed(rule_above("25%", span * kSecond));
    fixed.sample(steady(cores), 3 * 3600, random);
    Traffic automatic(fixed.tracker.rule());
    AutoTraffic({&automatic}).sample(steady(cores), 3 * 3600, random);
    EXPECT_LE(automatic.fired(), fixed.fired()) << span << " s at " << cores;
  }
}

TEST(RateNeed, ABreachFarBeyondNoiseDoesNotWaitForTheFullRate) {
  std::mt19937 random(1);
  Traffic traffic(rule_above("25%", kSecond));
  AutoTraffic host({&traffic});
  host.sample(steady(0), 30, random);
  EXPECT_EQ(host.sample(steady(1), 1, random), 19U);
  EXPECT_EQ(traffic.fired(), 1);
}

TEST(RateNeed, AWindowThatIsNearAThresholdIsJudgedAtOnce) {
  for (const bool varies : {false, true}) {
    Traffic traffic(hot_module_rule());
    if (varies) traffic.window.rates = {19, 19};
    QuietDetector quiet({hot_module_rule()});
    traffic.hold(0, 1);
    quiet.lasts_through(traffic.window);
    traffic.hold(0.2, 1);
    EXPECT_EQ(quiet.lasts_through(traffic.window), !varies);
  }
}

}  // namespace
}  // namespace kheat
