#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/alerts/rules/quiet_detector.h"
#include "traffic.h"

namespace kheat {
namespace {

using Kind = Transition::Kind;

TEST(DefaultRule, QuietToHalfACpuFiresWithinTenSeconds) {
  for (const int quiet : {0, 3, 600}) {
    Traffic traffic(hot_module_rule());
    traffic.hold(0.01, quiet);
    const WallTime onset = traffic.window.end;
    traffic.hold(0.5, 10);
    ASSERT_EQ(traffic.fired(), 1) << quiet;
    EXPECT_EQ(traffic.steps[0].began, onset);
    EXPECT_EQ(traffic.steps[0].subject.name, "zfs");
    EXPECT_NEAR(traffic.steps[0].cores, 0.5, 1e-6);
  }
}

TEST(DefaultRule, BlipOfEveryCpuNeitherFiresNorHidesTheNextRise) {
  Traffic traffic(hot_module_rule());
  traffic.hold(0, 2);
  traffic.hold(4, 1);
  traffic.hold(0, 12);
  EXPECT_EQ(traffic.fired(), 0);
  traffic.hold(0.5, 10);
  EXPECT_EQ(traffic.fired(), 1);
}

TEST(DefaultRule, ModuleThatWasAlwaysBusyIsReportedOnceAndThenLearnt) {
  Traffic traffic(hot_module_rule());
  traffic.hold(0.5, 3700);
  ASSERT_EQ(traffic.steps.size(), 2U);
  EXPECT_TRUE(traffic.steps[0].usual_unknown);
  EXPECT_THAT(traffic.steps[1].reason, testing::HasSubstr("usual"));
  traffic.hold(2.5, 10);
  ASSERT_EQ(traffic.fired(), 2);
  EXPECT_NEAR(traffic.steps.back().usual_cores, 0.5, 0.01);
}

TEST(DefaultRule, ModuleThatWasSeenToRiseOrToLoadKeepsFiring) {
  Traffic risen(hot_module_rule());
  risen.hold(0, 2);
  Traffic loaded(hot_module_rule());
  loaded.window.events = {{loaded.window.end, EventKind::load, "zfs", ImageKind::module}};
  for (Traffic* traffic : {&risen, &loaded}) {
    traffic->hold(0.5, 3700);
    ASSERT_EQ(traffic->steps.size(), 1U);
    EXPECT_FALSE(traffic->steps[0].usual_unknown);
  }
}

TEST(QuietDetector, NeverHoldsBackAWindowInWhichARuleFires) {
  std::mt19937 random(1);
  const AlertRule rule = rule_above("25%", 5 * kSecond);
  Traffic traffic(rule);
  QuietDetector quiet({hot_module_rule(), rule});
  int held_back = 0;
  for (int second = 0; second < 3000; ++second) {
    const int fired = traffic.fired();
    traffic.hold(std::uniform_real_distribution<>(0, second % 100 < 20 ? 0.6 : 0.1)(random), 1);
    if (!quiet.lasts_through(traffic.window)) continue;
    ++held_back;
    EXPECT_EQ(traffic.fired(), fired) << second;
  }
  EXPECT_GT(traffic.fired(), 2);
  EXPECT_GT(held_back, 1500);

  traffic.window.end += kMinute;
  traffic.hold(0, 1);
  EXPECT_FALSE(quiet.lasts_through(traffic.window));
}

TEST(DefaultRule, WatchesNeitherKvmNorTheCoreKernelNorPrograms) {
  const AlertRule rule = hot_module_rule();
  EXPECT_FALSE(rule.watches({ImageKind::module, "kvm"}));
  EXPECT_FALSE(rule.watches({ImageKind::module, "kvm_intel"}));
  EXPECT_FALSE(rule.watches({ImageKind::module, "vhost_net"}));
  EXPECT_FALSE(rule.watches({ImageKind::vmlinux, "vmlinux"}));
  EXPECT_FALSE(rule.watches({ImageKind::user, "qemu"}));
  EXPECT_FALSE(rule.watches(Row{{.context = Context::guest}}));
  EXPECT_TRUE(rule.watches({ImageKind::bpf, "tracer"}));
}

TEST(RuleTracker, BlipAcrossTwoWindowsIsNotMostOfThree) {
  Traffic traffic(rule_above("25%", 3 * kSecond));
  traffic.hold(0, 5);
  traffic.hold(0.5, 2);
  traffic.hold(0, 5);
  EXPECT_EQ(traffic.fired(), 0);
}

TEST(RuleTracker, ShortWindowsCountByTheirLength) {
  Traffic traffic(rule_above("25%", 3 * kSecond));
  traffic.hold(0, 5);
  for (int i = 0; i < 10; ++i) traffic.play({traffic.row(1, kSecond / 10)}, kSecond / 10);
  EXPECT_EQ(traffic.fired(), 0);
  for (int i = 0; i < 20; ++i) traffic.play({traffic.row(1, kSecond / 10)}, kSecond / 10);
  EXPECT_EQ(traffic.fired(), 1);
}

TEST(RuleTracker, ResolvesOnlyBelowFourFifthsOfTheThreshold) {
  Traffic traffic(rule_above("25%", 3 * kSecond));
  traffic.hold(0.3, 3);
  traffic.hold(0.21, 300);
  EXPECT_EQ(traffic.resolved(), 0);
  traffic.hold(0.18, 30);
  EXPECT_EQ(traffic.resolved(), 1);
  EXPECT_EQ(traffic.fired(), 1);
}

TEST(RuleTracker, ModuleThatStopsResolvesWithinItsSpan) {
  Traffic traffic(rule_above("25%", 3 * kSecond));
  traffic.hold(1, 60);
  traffic.hold(0, 3);
  EXPECT_EQ(traffic.resolved(), 1);
}

TEST(RuleTracker, LoadThatHoversAtTheThresholdDoesNotFlap) {
  std::mt19937 random(1);
  Traffic steady(rule_above("25%", 3 * kSecond));
  steady.sample([] { return 0.25; }, 3600, random);
  EXPECT_EQ(steady.fired(), 1);
  EXPECT_EQ(steady.resolved(), 0);

  Traffic drifting(rule_above("25%", 3 * kSecond));
  drifting.sample(wandering(0.25, 0.04, random), 2 * 3600, random);
  EXPECT_LE(drifting.fired(), 5);
}

TEST(RuleTracker, QuietModuleWithBlipsRaisesNoFalseAlarm) {
  std::mt19937 random(1);
  Traffic traffic(hot_module_rule());
  traffic.sample(quiet_with_blips(random), 2 * 3600, random);
  EXPECT_EQ(traffic.fired(), 0);
}

TEST(RuleTracker, ShareOfTheHostGrowsWithItsCpus) {
  Traffic traffic(rule_above("10% of host", 3 * kSecond));
  traffic.hold(0.39, 10);
  EXPECT_EQ(traffic.fired(), 0);
  traffic.hold(0.41, 3);
  EXPECT_EQ(traffic.fired(), 1);
}

TEST(RuleTracker, CyclesRuleIsBlindWithoutAPmuAndFiresWithOne) {
  Traffic traffic(rule_above("500 Mcycles/s", 3 * kSecond));
  traffic.hold(1, 10);
  ASSERT_EQ(traffic.steps.size(), 1U);
  EXPECT_THAT(traffic.steps[0].reason, testing::HasSubstr("PMU"));

  traffic.window.event = SamplingEvent::cycles;
  traffic.hold(0.24, 10);
  EXPECT_EQ(traffic.count(Kind::sighted), 1);
  EXPECT_EQ(traffic.fired(), 0);
  traffic.hold(0.26, 3);
  ASSERT_EQ(traffic.fired(), 1);
  EXPECT_NEAR(traffic.steps.back().cycles_per_second, 520e6, 1e3);
}

TEST(RuleTracker, UsualCostIsLearntAndFrozenWhileFiring) {
  Traffic traffic(rule_above("4x usual", 5 * kSecond));
  traffic.hold(0.1, 100);
  traffic.hold(0.35, 10);
  EXPECT_EQ(traffic.fired(), 0);
  traffic.hold(0.9, 2000);
  ASSERT_EQ(traffic.steps.size(), 1U);
  const double usual = traffic.steps[0].usual_cores;
  EXPECT_NEAR(usual, 0.11, 0.02);

  traffic.hold(0.1, 10);
  traffic.hold(0.9, 5);
  ASSERT_EQ(traffic.fired(), 2);
  EXPECT_NEAR(traffic.steps.back().usual_cores, usual, 0.01);
}

TEST(RuleTracker, ModuleNeverSeenHasAUsualCostOfZero) {
  Traffic traffic(rule_above("4x usual", 3 * kSecond));
  traffic.hold(0, 20);
  traffic.hold(0.05, 3);
  ASSERT_EQ(traffic.fired(), 1);
  EXPECT_EQ(traffic.steps[0].usual_cores, 0);
}

TEST(RuleTracker, HistoryTeachesTheUsualCostButNotWhileItWasFiring) {
  for (const bool was_firing : {false, true}) {
    Traffic traffic(hot_module_rule());
    Window past = traffic.window;
    past.covered = kMinute;
    past.rows = {traffic.row(0.6, kMinute)};
    traffic.tracker.learn(past, [was_firing](const AlertSubject&) { return was_firing; });
    traffic.hold(0.7, 30);
    EXPECT_EQ(traffic.fired(), was_firing ? 1 : 0);
  }
}

TEST(RuleTracker, SingleCpusAreTestedAlone) {
  AlertRule rule = rule_above("5%", 3 * kSecond);
  set_cpus(rule, "2-3");
  Traffic traffic(rule);
  const auto on = [&traffic](std::uint16_t cpu, double cores) {
    Row row = traffic.row(cores);
    row.cpu = cpu;
    return row;
  };
  for (int i = 0; i < 10; ++i) traffic.play({on(0, 0.9), on(2, 0.04), on(3, 0.04)});
  EXPECT_EQ(traffic.fired(), 0);
  for (int i = 0; i < 3; ++i) traffic.play({on(2, 0.06), on(3, 0.08)});
  ASSERT_EQ(traffic.fired(), 1);
  EXPECT_EQ(traffic.steps[0].cpu, 3);
}

TEST(RuleTracker, OtherContextsAndExcludedModulesDoNotCount) {
  AlertRule by_context = rule_above("5%", kSecond);
  set_contexts(by_context, {"softirq"});
  AlertRule by_name = rule_above("5%", kSecond);
  by_name.exclude = {"z*"};
  for (const AlertRule& rule : {by_context, by_name}) {
    Traffic traffic(rule);
    traffic.hold(1, 5);
    EXPECT_EQ(traffic.fired(), 0);
  }
}

TEST(RuleTracker, GapBlindsARuleAndResolvesNothing) {
  Traffic traffic(rule_above("25%", 3 * kSecond));
  traffic.hold(1, 3);
  traffic.window.end += kMinute;
  traffic.hold(1, 1);
  EXPECT_EQ(traffic.steps.back().kind, Kind::blinded);
  traffic.hold(1, 2);
  EXPECT_EQ(traffic.steps.back().kind, Kind::sighted);
  EXPECT_EQ(traffic.steps.size(), 3U);
}

TEST(RuleTracker, HiddenAddressesAndSilenceEachBlindItOnce) {
  Traffic hidden(hot_module_rule());
  hidden.window.kernel_hidden = true;
  hidden.hold(0, 5);
  EXPECT_EQ(hidden.count(Kind::blinded), 1);

  RuleTracker silent(hot_module_rule());
  EXPECT_EQ(silent.stall(WallTime(kDay)).size(), 1U);
  EXPECT_EQ(silent.stall(WallTime(2 * kDay)).size(), 0U);
}

TEST(RuleTracker, ResumedAlertDoesNotFireAgain) {
  Traffic traffic(hot_module_rule());
  traffic.tracker.resume_firing({.subject = {ImageKind::module, "zfs"}, .peak_cores = 1});
  traffic.hold(1, 60);
  EXPECT_TRUE(traffic.steps.empty());
  traffic.hold(0, 10);
  EXPECT_EQ(traffic.resolved(), 1);
}

}  // namespace
}  // namespace kheat
