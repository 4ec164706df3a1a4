#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/alerts/alert_trial.h"
#include "daemon/alerts/alert_views.h"
#include "daemon/alerts/options.h"
#include "daemon/alerts/rules/quiet_detector.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Key = SubjectKey;

const std::vector<Samples> kMixedSecond{
    {.stack = "db:main vfs_write=filesystem ext4_write=filesystem:ext4 copy=shared",
     .count = 40,
     .thread = "db",
     .cgroup = "/system.slice/db.service"},
    {.stack = "db:main db:sort db:sort",
     .count = 30,
     .context = Context::user,
     .thread = "db",
     .cgroup = "/system.slice/db.service"},
    {.stack = "db:main __do_softirq=interrupts nf_tables/nft_do_chain=network",
     .count = 8,
     .context = Context::softirq,
     .thread = "db",
     .cgroup = "/system.slice/db.service"},
    {.stack = "try_to_free_pages=memory shrink_node=memory",
     .count = 60,
     .thread = "cache",
     .cgroup = "/system.slice/cache.service"},
    {.stack = "vfs_write=filesystem xfs/xfs_write=filesystem", .count = 20, .cgroup = "/batch"}};

Past mixed_past(int seconds = 12) {
  Past past;
  for (int i = 0; i < seconds; ++i) past.add(kMixedSecond);
  return past;
}

AlertRule rule_with(SubjectPatterns patterns, std::vector<std::string> exclude = {}) {
  AlertRule rule{.name = "r", .above = parse_threshold("5%")};
  set_patterns(rule, std::move(patterns));
  set_exclude(rule, std::move(exclude));
  return rule;
}

// Each as "kind name percent".
std::vector<std::string> fired_by(const std::vector<AlertRule>& rules, const Past& past) {
  std::vector<std::string> fired;
  const v1::AlertsAnswer answer = try_rules(rules, past.input());
  for (const v1::Alert& alert : answer.rows()) {
    fired.push_back(alert.kind() + ' ' + alert.module() + ' ' +
                    std::to_string(std::lround(100 * alert.cores())));
  }
  return fired;
}

std::vector<std::string> fired_by(SubjectPatterns patterns, std::vector<std::string> exclude = {}) {
  return fired_by({rule_with(std::move(patterns), std::move(exclude))}, mixed_past());
}

TEST(Subjects, ThrottlingAndStealCostTheTimeThatIsWithheld) {
  Past past;
  for (int i = 0; i < 12; ++i) {
    Window& window = past.add(kMixedSecond);
    window.facts[{FactKind::throttled, "/batch"}] = 700'000'000;
    window.cpus[0].steal = 300ms;
  }
  const auto fired = [&](SubjectPatterns patterns) {
    return fired_by({rule_with(std::move(patterns))}, past);
  };
  EXPECT_THAT(fired({{Key::finding, {"cpu-throttled", "steal"}}}),
              UnorderedElementsAre("finding cpu-throttled 70", "finding steal 30"));
  EXPECT_THAT(fired({{Key::finding, {"cpu-throttled"}}, {Key::cgroup, {"db.service"}}}), IsEmpty());
}

TEST(Subjects, GlobReachesTheCoreKernelOnlyIfItGivesTheKind) {
  EXPECT_THAT(fired_by({{Key::module, {"*", "ext*", "vm*", "module:ext4"}}}),
              UnorderedElementsAre("module nf_tables 8", "module xfs 20"));
  for (const char* pattern : {"ext4", "builtin:*"}) {
    EXPECT_THAT(fired_by({{Key::module, {pattern}}}), ElementsAre("builtin ext4 40"));
  }
  for (const char* pattern : {"vmlinux", "VMLINUX", "vmlinux:*"}) {
    EXPECT_THAT(fired_by({{Key::module, {pattern}}}), ElementsAre("vmlinux vmlinux 100"));
  }
  EXPECT_THAT(fired_by({{Key::module, {"builtin:*"}}}, {"ext*"}), IsEmpty());
}

TEST(Subjects, SubsystemHasItsModulesAndItsHelpersTime) {
  EXPECT_THAT(fired_by({{Key::subsystem, {"*"}}}, {"Network"}),
              UnorderedElementsAre("subsystem filesystem 60", "subsystem memory 60"));
}

TEST(Subjects, FunctionPaysOnceForAllThatItCallsButNotForInterrupts) {
  EXPECT_THAT(fired_by({{Key::function, {"main", "sort", "*_write"}}}, {"xfs_*"}),
              UnorderedElementsAre("function main 70", "function sort 30", "function vfs_write 60",
                                   "function ext4_write 40"));
}

TEST(Subjects, CgroupsNameIsOneSubjectAndAGlobIsEachThatItMatches) {
  EXPECT_THAT(fired_by({{Key::cgroup, {"system.slice"}}}), ElementsAre("cgroup system.slice 130"));
  EXPECT_THAT(fired_by({{Key::cgroup, {"*"}}}, {"cache"}),
              UnorderedElementsAre("cgroup db.service 70", "cgroup /batch 20"));
  AlertRule interrupts = rule_with({{Key::cgroup, {"db"}}});
  set_contexts(interrupts, {"softirq"});
  EXPECT_THAT(fired_by({interrupts}, mixed_past()), ElementsAre("cgroup db 8"));
}

TEST(Subjects, FirstKeyIsWhatFiresAndTheOthersNarrowIt) {
  EXPECT_THAT(fired_by({{Key::subsystem, {"*"}}, {Key::cgroup, {"db"}}}),
              ElementsAre("subsystem filesystem 40"));
  EXPECT_THAT(fired_by({{Key::module, {"xfs"}}, {Key::function, {"vfs_*"}}}),
              ElementsAre("function vfs_write 20"));
  EXPECT_THAT(fired_by({{Key::finding, {"*"}}, {Key::cgroup, {"cache"}}}),
              ElementsAre("finding reclaim 60"));
  EXPECT_THAT(fired_by({{Key::finding, {"*"}}, {Key::cgroup, {"db"}}}), IsEmpty());
}

TEST(Subjects, PatternThatNoSampleHadIsNoAllClear) {
  for (const Key key : {Key::function, Key::cgroup}) {
    const v1::AlertsAnswer answer = try_rules({rule_with({{key, {"nope"}}})}, mixed_past().input());
    EXPECT_THAT(answer.untested(), ElementsAre(HasSubstr("No sample had")));
    EXPECT_EQ(answer.rules(0).state(), "blind");
  }
}

TEST(Subjects, FilterSelectsItsOwnKindAndSaysWhatNoRuleWatches) {
  const auto ask = [](const SubjectPatterns& asked) {
    v1::AlertsAnswer answer = try_rules(AlertOptions().rules, mixed_past().input(), asked);
    select_alerts(answer, asked, {WallTime::min(), WallTime::max()}, 0);
    std::vector<std::string> said(answer.untested().begin(), answer.untested().end());
    for (const v1::Alert& alert : answer.rows()) said.push_back(alert.module());
    return said;
  };
  EXPECT_THAT(ask({{Key::module, {"*"}}}), ElementsAre("ext4"));
  EXPECT_THAT(ask({{Key::finding, {"re*"}}}), ElementsAre("reclaim"));
  EXPECT_THAT(ask({{Key::finding, {"seccomp"}}}), IsEmpty());
  EXPECT_THAT(ask({{Key::finding, {"audit"}}, {Key::subsystem, {"memory"}}}),
              ElementsAre(HasSubstr("No rule watches"), HasSubstr("No rule watches")));
}

TEST(DefaultRules, FindingSaysWhatIsHappeningAndWhereToLook) {
  Past past = mixed_past();
  for (int i = 0; i < 12; ++i) past.add({});
  const v1::AlertsAnswer answer = try_rules({harmful_finding_rule()}, past.input());
  ASSERT_EQ(answer.rows_size(), 1);
  EXPECT_THAT(answer.rows(0).summary(), testing::StartsWith("memory reclaim went on for"));
  EXPECT_THAT(answer.rows(0).explanation(), HasSubstr("Memory is short"));
  EXPECT_THAT(
      answer.rows(0).command(),
      testing::StartsWith("kheat why --since 2027-01-15T08:00:00Z --until 2027-01-15T08:00:"));
}

TEST(DefaultRules, HistoryWithoutOwnersDoesNotSayThatABuiltinWasIdle) {
  Past past;
  for (int i = 0; i < 20; ++i) {
    for (Row& row : past.add(kMixedSecond).rows) row.work = kNone;
  }
  const WallTime upgrade = past.input().range.to;
  for (int i = 0; i < 12; ++i) past.add(kMixedSecond);
  const v1::AlertsAnswer answer =
      try_rules({hot_module_rule()}, past.input({upgrade, upgrade + 12 * kSecond}));
  ASSERT_EQ(answer.rows_size(), 1);
  EXPECT_TRUE(answer.rows(0).usual_unknown());
}

TEST(QuietDetector, HoldsBackMostWindowsButNoneInWhichAnyKindOfSubjectFires) {
  for (const auto& [key, pattern] : {std::pair(Key::finding, "reclaim"),
                                     {Key::function, "sort"},
                                     {Key::module, "ext4"},
                                     {Key::module, "vmlinux"},
                                     {Key::subsystem, "memory"},
                                     {Key::cgroup, "db"}}) {
    const AlertRule rule = rule_with({{key, {pattern}}});
    RuleTracker tracker(rule);
    QuietDetector quiet({rule});
    Past past;
    int held_back = 0;
    int fired = 0;
    for (int second = 0; second < 200; ++second) {
      const Window& window =
          past.add(second % 100 > 80 ? kMixedSecond : std::vector<Samples>{{"f"}});
      const bool held = quiet.lasts_through(window);
      held_back += held ? 1 : 0;
      for (const Transition& step : tracker.observe(window)) {
        fired += step.kind == Transition::Kind::fired && !held ? 1 : 0;
      }
    }
    EXPECT_EQ(fired, 2) << pattern;
    EXPECT_GT(held_back, 140) << pattern;
  }
}

}  // namespace
}  // namespace kheat
