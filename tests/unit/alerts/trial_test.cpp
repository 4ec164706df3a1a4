#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/error.h"
#include "daemon/alerts/alert_bounds.h"
#include "daemon/alerts/alert_trial.h"
#include "daemon/alerts/alert_views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Property;

// The core kernel takes 90% of CPU 0. On CPU 1, nginx takes 60% and zfs 5%. xfs is loaded and idle.
Past busy_core_kernel(int seconds = 12) {
  Past past;
  past.loaded = {{ImageKind::module, "xfs"}};
  for (int i = 0; i < seconds; ++i) {
    past.add({{.stack = "copy_page", .count = 90},
              {.stack = "nginx:main", .count = 60, .context = Context::user, .cpu = 1},
              {.stack = "zfs/arc_evict", .count = 5, .cpu = 1}});
  }
  return past;
}

AlertRule trial_rule(const std::string& module = "*", const char* above = "50%") {
  return {
      .name = "r", .patterns = {{SubjectKey::module, {module}}}, .above = parse_threshold(above)};
}

void expect_untested(const AlertRule& rule, const Past& past, const std::string& why) {
  const v1::AlertsAnswer answer = try_rules({rule}, past.input());
  EXPECT_THAT(answer.untested(), ElementsAre(HasSubstr(why)));
  EXPECT_EQ(answer.rules(0).state(), "blind") << why;
}

auto bound_named(const std::string& name) { return Property(&v1::BoundMet::name, name); }

TEST(AlertTrial, QuietModuleIsAllClearEvenIfItNeverRan) {
  for (const char* module : {"*", "zfs", "xfs", "module:?fs"}) {
    const v1::AlertsAnswer answer = try_rules({trial_rule(module)}, busy_core_kernel().input());
    EXPECT_THAT(answer.untested(), IsEmpty()) << module;
    EXPECT_THAT(answer.coverage().bounds(), IsEmpty());
    EXPECT_EQ(answer.rules(0).state(), "ok");
  }
}

TEST(AlertTrial, CodeThatNoRuleCanWatchIsRefused) {
  for (const char* module : {"[unknown]", "[guest]", "user:nginx"}) {
    v1::TryRuleRequest request;
    request.set_above("50%");
    request.add_modules(module);
    EXPECT_THROW(rules_to_try(request, {}), UsageError) << module;
  }
}

TEST(AlertTrial, PatternThatNamesNoModuleIsNoAllClear) {
  expect_untested(trial_rule("nginx"), busy_core_kernel(), "not a kernel module");
  expect_untested(trial_rule("vm*"), busy_core_kernel(), "No rule watches");
  expect_untested(trial_rule("zfss"), busy_core_kernel(), "did you mean zfs?");
  AlertRule excluding = trial_rule("z*");
  excluding.exclude = {"zfs"};
  expect_untested(excluding, busy_core_kernel(), "No rule watches");
}

TEST(AlertTrial, RangeWithoutAWholeSpanIsNoAllClear) {
  expect_untested(trial_rule(), busy_core_kernel(0), "Nothing was sampled");
  expect_untested(trial_rule(), busy_core_kernel(9), "needs 10 s");
}

TEST(AlertTrial, RuleThatTheHostCannotBreakIsNoAllClear) {
  expect_untested(trial_rule("*", "200%"), busy_core_kernel(), "200% on 2 CPUs");
  AlertRule rule = trial_rule();
  set_cpus(rule, "99");
  expect_untested(rule, busy_core_kernel(), "CPU 99");

  set_cpus(rule, "1-3");
  const v1::AlertsAnswer partly = try_rules({rule}, busy_core_kernel().input());
  EXPECT_THAT(partly.untested(), ElementsAre(HasSubstr("CPU 2-3")));
  EXPECT_EQ(partly.rules(0).state(), "ok");
}

TEST(AlertTrial, OnlyMeansThatCanHideARiseAreNamed) {
  const auto bounds_with_window = [](Nanos length, Nanos span) {
    Past past = busy_core_kernel();
    Window& last = past.add({});
    past.skip(length - kSecond);
    last.end = last.start + length;
    last.covered = length;
    AlertRule rule = trial_rule();
    rule.span = span;
    return try_rules({rule}, past.input()).coverage().bounds();
  };
  EXPECT_THAT(bounds_with_window(4 * kSecond, 10 * kSecond), IsEmpty());
  EXPECT_THAT(bounds_with_window(kMinute, kHour), IsEmpty());
  EXPECT_THAT(bounds_with_window(kMinute, 10 * kSecond),
              ElementsAre(Property(&v1::BoundMet::notice, HasSubstr("means of up to 60 s"))));
}

TEST(AlertTrial, ModulesBeyondThoseThatMayFireAreNamed) {
  Past past;
  std::vector<Samples> all;
  for (int i = 0; i < 40; ++i) all.push_back({"m" + std::to_string(i) + "/f", 4});
  for (int i = 0; i < 12; ++i) past.add(all);
  const v1::AlertsAnswer answer = try_rules({trial_rule("*", "2%")}, past.input());
  EXPECT_EQ(answer.rows_size(), 32);
  EXPECT_THAT(answer.coverage().bounds(), ElementsAre(bound_named("alerts_firing")));
}

TEST(AlertTrial, ModulesBeyondThoseThatAreFollowedAreNamed) {
  Past past;
  std::vector<Samples> all;
  for (std::size_t i = 0; i <= RuleTracker::kMostSubjects; ++i) {
    all.push_back({"m" + std::to_string(i) + "/f"});
  }
  past.add(all);
  EXPECT_THAT(try_rules({trial_rule()}, past.input()).coverage().bounds(),
              ElementsAre(bound_named("alerts_modules")));
}

TEST(AlertBounds, RuleThatIsHeldBackIsAProblemOnlyWhileItIs) {
  const BoundsByRule bounds{
      {"r", {.most_firing = TimeRange{WallTime(kDay), WallTime(kDay + kMinute)}}}};
  const auto health_at = [&bounds](WallTime now) {
    Health health;
    report_alert_bounds({}, bounds, now, health);
    return health;
  };
  EXPECT_THAT(health_at(WallTime(kDay + kMinute)).problems, ElementsAre(HasSubstr("at most 32")));
  EXPECT_THAT(health_at(WallTime(kDay + kHour)).problems, IsEmpty());
  EXPECT_EQ(health_at(WallTime(kDay + kHour)).features.size(), 1U);
  EXPECT_THAT(health_at(WallTime(3 * kDay)).features, IsEmpty());
}

TEST(AlertBounds, ForgottenAlertsAreNamedWhereTheyAreMissedEvenAfterARestart) {
  AlertLog alert_log;
  const auto step = [&alert_log](Transition::Kind kind, const char* module, WallTime time) {
    alert_log.apply(hot_module_rule(), {kind, time, time, {ImageKind::module, module}});
  };
  step(Transition::Kind::fired, "long", WallTime{});
  for (int i = 1; i <= 400; ++i) {
    if (i == 390) step(Transition::Kind::resolved, "long", WallTime(i * kMinute));
    step(Transition::Kind::fired, "zfs", WallTime(i * kMinute));
    step(Transition::Kind::resolved, "zfs", WallTime(i * kMinute + kSecond));
  }
  const AlertLog reread(alert_log.to_file());
  EXPECT_NE(reread.find(1), nullptr) << "an alert that ended lately is kept, however old";
  const auto bounds_since = [&reread](WallTime from) {
    v1::Coverage coverage;
    add_alert_bounds(coverage, reread, {}, {from, WallTime(kDay)});
    return coverage.bounds();
  };
  EXPECT_THAT(bounds_since(WallTime(101 * kMinute)), ElementsAre(bound_named("alerts_kept")));
  EXPECT_THAT(bounds_since(WallTime(103 * kMinute)), IsEmpty());
  Health health;
  report_alert_bounds(reread, {}, WallTime(kDay), health);
  ASSERT_EQ(health.features.size(), 1U);
  EXPECT_EQ(health.features[0].name, "alerts_kept");
}

TEST(RuleWarnings, NameEachRuleThatCannotFireHereAndNoOther) {
  const RuleHost host{.cpus = {0, 1}, .counts_cycles = false};
  AlertRule floored = trial_rule("*", "4x");
  set_floor(floored, "3 CPUs");
  AlertRule excluded = trial_rule("nf-tables");
  excluded.exclude = {"nf_*", "nf-*"};
  const std::vector<std::pair<AlertRule, std::string>> faults{
      {trial_rule("*", "500 Mcycles/s"), "cycles are not counted"},
      {trial_rule("[unknown]"), "not a kernel module"},
      {floored, "300% on 2 CPUs"},
      {excluded, "also excludes"}};
  for (auto [rule, why] : faults) {
    EXPECT_THAT(rule_warnings({rule}, host),
                ElementsAre(AllOf(HasSubstr("Rule r"), HasSubstr(why))));
    rule.enabled = false;
    EXPECT_THAT(rule_warnings({rule}, host), IsEmpty());
  }
  EXPECT_THAT(rule_warnings({trial_rule("*", "500 Gcycles/s")}, {.cpus = {0, 1}}),
              ElementsAre(HasSubstr("nothing can take")));
  EXPECT_THAT(rule_warnings({hot_module_rule(), trial_rule("not_loaded", "150%")}, host),
              IsEmpty());
}

}  // namespace
}  // namespace kheat
