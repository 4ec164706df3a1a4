#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/alerts/alert_trial.h"
#include "daemon/alerts/alert_views.h"
#include "daemon/alerts/rules/evidence.h"
#include "daemon/alerts/rules/quiet_detector.h"
#include "daemon/model/trace_keys.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

AlertRule rule_on(const Measure& measure, std::string_view above, const char* module = "*") {
  AlertRule rule{.name = "r",
                 .measure = measure,
                 .patterns = {{SubjectKey::module, {module}}},
                 .span = 3 * kSecond};
  set_above(rule, above);
  return rule;
}

void add_seconds(Past& past, int seconds, const Measure& measure,
                 const std::vector<Occurred>& occurred) {
  for (int i = 0; i < seconds; ++i) add_measured(past, measure, occurred);
}

constexpr std::uint32_t kAsleep = kWaitOngoing | kWaitThroughout;

TEST(MeasureRules, ThreadsThatHangInAModuleFireARuleOnWaitsAndNoneOnCpuTime) {
  Past past;
  add_seconds(past, 5, kWaits, {});
  add_seconds(
      past, 4, kWaits,
      {{"sync xfs/flush mutex_lock schedule", 0, 30 * kTenth, kAsleep | kWaitUninterruptible},
       {"zfs/nap schedule", 1, 9 * kTenth, kWaitIdle}});
  // Waits can add up to more than the host's two CPUs.
  const AlertRule rule = rule_on(kWaits, "250%");
  v1::AlertsAnswer answer = try_rules(
      {rule, {.name = "cpu", .above = parse_threshold("1%"), .span = kSecond}}, past.input());
  EXPECT_THAT(answer.untested(), IsEmpty());
  ASSERT_EQ(answer.rows_size(), 1);
  EXPECT_EQ(answer.rows(0).summary(),
            "waits in module xfs reach 300% of one thread's time (usually 0.0%)");
  EXPECT_EQ(answer.rows(0).condition(), "waits above 250% for 3 s");

  const v1::Evidence evidence = gather_evidence(
      past, rule, {ImageKind::module, "xfs"}, {Past::kStart + 5 * kSecond, past.input().range.to});
  EXPECT_DOUBLE_EQ(evidence.cores(), 3);
  EXPECT_EQ(evidence.core_work(0).name(), "mutex_lock");
  EXPECT_THAT(evidence.contexts(), IsEmpty());

  add_seconds(past, 3, kWaits, {});
  answer = try_rules({rule}, past.input());
  EXPECT_THAT(answer.rows(0).summary(),
              HasSubstr("were high for 6 s, at up to 300% of one thread"));
}

TEST(MeasureRules, ParkedThreadsCountOnlyInModulesThatARuleNames) {
  Past past;
  add_seconds(past, 4, kWaits, {{"read fuse/await_answer schedule", 0, 10 * kTenth, kAsleep}});
  EXPECT_THAT(try_rules({rule_on(kWaits, "50%")}, past.input()).rows(), IsEmpty());
  EXPECT_EQ(try_rules({rule_on(kWaits, "50%", "fuse")}, past.input()).rows_size(), 1);
}

TEST(MeasureRules, RuleIsBlindWhileItsTraceIsOffButNotWhileItAttaches) {
  Past past;
  const AlertRule rule = rule_on(kWaits, "50%");
  past.add({{"busy"}});
  add_seconds(past, 4, kWaits, {});
  EXPECT_THAT(try_rules({rule}, past.input()).rows(), IsEmpty());

  for (int i = 0; i < 6; ++i) past.add({{"busy"}});
  const v1::AlertsAnswer answer = try_rules({rule}, past.input());
  ASSERT_EQ(answer.rows_size(), 1);
  EXPECT_EQ(answer.rows(0).summary(), "rule r is blind: waits are not traced");

  add_seconds(past, 3, kWaits, {});
  EXPECT_EQ(try_rules({rule}, past.input()).rules(0).state(), "ok");
}

TEST(MeasureRules, NewRuleIsNotBlindedByWindowsFromBeforeItAskedForItsTrace) {
  Past past;
  RuleTracker tracker(rule_on(kWaits, "50%"));
  tracker.expect_trace_from(Past::kStart + 10 * kSecond);
  for (int second = 1; second <= 16; ++second) {
    tracker.observe(past.add({{"busy"}}));
    EXPECT_EQ(tracker.is_blind(), second > 15) << second;
  }
  EXPECT_THAT(try_rules({tracker.rule()}, past.input()).untested(),
              testing::ElementsAre(HasSubstr(R"(Add "latency" to trace.always)")));
}

TEST(MeasureRules, NewMeasureNeedsOnlyItsDescriptor) {
  const Measure allocations{.name = "allocations", .unit = Unit::bytes, .dimensions = kByModule};
  Past past;
  add_seconds(past, 20, allocations, {{"zfs/grow kmalloc", 1, 1000}});
  add_seconds(past, 3, allocations, {{"zfs/grow kmalloc", 90, 90'000}});
  for (const char* above : {"50 kB/s", "4x usual"}) {
    const v1::AlertsAnswer answer = try_rules({rule_on(allocations, above)}, past.input());
    ASSERT_EQ(answer.rows_size(), 1) << above;
    EXPECT_EQ(answer.rows(0).summary(),
              "allocations in module zfs reach 90000 B/s (usually 1000.0 B/s)");
  }
}

TEST(MeasureRules, RuleThatChangesItsMeasureEndsItsAlerts) {
  AlertLog alert_log;
  alert_log.apply(rule_on(kWaits, "50%"), {.subject = {ImageKind::module, "xfs"}});
  EXPECT_THAT(alert_log.close_all_but({rule_on(kWaits, "80%")}, {}), IsEmpty());
  EXPECT_EQ(alert_log.close_all_but({rule_on(kCpuTime, "50%")}, {}).size(), 1U);
}

TEST(MeasureRules, IdleCpusDoNotPutOffARuleOnWaits) {
  Past past;
  QuietDetector on_cpu({hot_module_rule()});
  QuietDetector on_waits({hot_module_rule(), rule_on(kWaits, "50%")});
  for (const bool first : {true, false}) {
    const Window& window = add_measured(past, kWaits, {{"xfs/flush schedule", 1, 9 * kTenth}});
    EXPECT_EQ(on_cpu.lasts_through(window), !first);
    EXPECT_FALSE(on_waits.lasts_through(window));
  }
}

}  // namespace
}  // namespace kheat
