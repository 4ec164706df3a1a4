#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "common/source_place.h"
#include "daemon/alerts/alert_trial.h"
#include "daemon/alerts/alerter.h"
#include "daemon/alerts/rules/evidence.h"
#include "daemon/alerts/sinks/payloads.h"
#include "tests/unit/deadline.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using Names = std::set<std::string>;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

void add_seconds(Past& past, int seconds, const std::vector<Samples>& samples) {
  for (int i = 0; i < seconds; ++i) past.add(samples);
}

std::vector<Names> incidents_in(const Past& past,
                                const std::vector<AlertRule>& rules = AlertOptions().rules) {
  const v1::AlertsAnswer answer = try_rules(rules, past.input());
  std::map<std::uint64_t, Names> by_id;
  for (const v1::Alert& alert : answer.rows()) by_id[alert.incident()].insert(alert.module());
  std::vector<Names> incidents;
  incidents.reserve(by_id.size());
  for (const auto& [id, names] : by_id) incidents.push_back(names);
  return incidents;
}

// Gives the alerter the windows of these seconds, counted from the start.
void offer_seconds(Alerter& alerter, const Past& past, int from, int to) {
  past.scan({Past::kStart + from * kSecond, Past::kStart + to * kSecond}, {},
            [&alerter](const WindowPtr& window) {
              alerter.offer(window);
              return true;
            });
}

v1::Alert alert_numbered(const Alerter& alerter, std::uint64_t id) {
  return alerter.read_log([id](const AlertLog& alert_log) {
    return alert_log.find(id) != nullptr ? alert_log.find(id)->with_evidence() : v1::Alert();
  });
}

TEST(Incidents, LayersAreOneThoughEachHandsItsWorkToAThread) {
  Past past;
  add_seconds(past, 12,
              {{"xfs/write", 30},
               {"xfs/write submit_bio dm_crypt/map", 1},
               {"dm_crypt/work", 30},
               {"dm_crypt/work aes/encrypt", 60},
               {"zfs/evict", 40},
               {"xfs/write __do_softirq e1000/poll", 30, Context::softirq}});
  EXPECT_THAT(incidents_in(past),
              UnorderedElementsAre(Names{"xfs", "dm_crypt", "aes"}, Names{"zfs"}, Names{"e1000"}));
}

TEST(Incidents, FindingJoinsWhatItRunsInAndNotWhatItOnlyTouches) {
  Past past;
  add_seconds(past, 12,
              {{.stack = "ext4_write=filesystem:ext4 osq_lock=shared", .count = 60, .thread = "db"},
               {.stack = "zfs/evict osq_lock", .count = 2, .thread = "db"},
               {.stack = "zfs/evict", .count = 40}});
  EXPECT_THAT(incidents_in(past),
              UnorderedElementsAre(Names{"ext4", "lock-contention"}, Names{"zfs"}));
}

TEST(Incidents, CoreKernelIsNotOneWithEveryModuleThatItCalls) {
  Past past;
  add_seconds(past, 12, {{"kthread copy", 60}, {"kthread zfs/evict copy", 60}});
  AlertRule rule = hot_module_rule();
  set_patterns(rule, {{SubjectKey::module, {"vmlinux", "*"}}});
  EXPECT_THAT(incidents_in(past, {rule}), UnorderedElementsAre(Names{"vmlinux"}, Names{"zfs"}));
}

TEST(Incidents, TwoThatComeToShareStacksBecomeOne) {
  Past past;
  add_seconds(past, 12, {{"xfs/write", 50}, {"zram/store", 50}});
  add_seconds(past, 12, {{"xfs/write", 50}, {"xfs/write zram/store", 50}});
  Alerter alerter({.archive = past, .whole_host = false}, {});
  offer_seconds(alerter, past, 0, 12);
  ASSERT_TRUE(eventually([&] { return alert_numbered(alerter, 2).incident() == 2; }));
  offer_seconds(alerter, past, 12, 24);
  ASSERT_TRUE(eventually([&] { return alert_numbered(alerter, 2).incident() == 1; }));
  EXPECT_THAT(alert_numbered(alerter, 1).related(), ElementsAre("module zram"));
}

TEST(Evidence, FollowsTheIncidentKeepsItsLastAndOutlastsARestart) {
  const std::string folder = testing::TempDir() + "kheat-incident-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  Past past;
  add_seconds(past, 12, {{.stack = "nf_tables/commit", .count = 90, .thread = "nft"}});
  add_seconds(past, 13, {{.stack = "nf_tables/lookup", .count = 60, .thread = "nginx"}});
  add_seconds(past, 20, {{.stack = "nf_tables/gc", .count = 1, .thread = "cleaner"}});
  const Alerter::Surroundings surroundings{
      .archive = past, .state_dir = folder, .whole_host = false};
  const std::int64_t last_hot = ns_of(Past::kStart + 25 * kSecond);
  {
    Alerter alerter(surroundings, {});
    offer_seconds(alerter, past, 0, 25);
    EXPECT_TRUE(
        eventually([&] { return alert_numbered(alerter, 1).latest().time_unix_ns() == last_hot; }));
  }
  {
    Alerter alerter(surroundings, {});
    offer_seconds(alerter, past, 25, 45);
    EXPECT_TRUE(eventually([&] { return !is_open(alert_numbered(alerter, 1)); }));
    const v1::Alert alert = alert_numbered(alerter, 1);
    EXPECT_EQ(alert.at_firing().time_unix_ns(), alert.fired_unix_ns());
    EXPECT_NEAR(alert.latest_evidence().cores(), 0.6, 1e-9);
    EXPECT_EQ(alert_story(alert),
              "At firing (2027-01-15T08:00:10.000Z): process nft, function commit. "
              "Last (2027-01-15T08:00:25.000Z): process nginx, function lookup.");
  }
  std::filesystem::remove_all(folder);
}

TEST(Evidence, NamesTheScriptLinesBehindAModuleButNotThoseThatItInterrupts) {
  Past past;
  past.add({{"save|/db.py|4|6 libc:write xfs/xfs_write", 30},
            {"idle|/ui.py|1|2 handle_softirqs xfs/xfs_end_io", 50, Context::softirq}});
  const v1::Evidence evidence =
      gather_evidence(past, hot_module_rule(), {ImageKind::module, "xfs"}, past.input().range);
  ASSERT_EQ(evidence.script_lines_size(), 1);
  EXPECT_EQ(name_with_place(evidence.script_lines(0)), "save (/db.py:6)");
  EXPECT_DOUBLE_EQ(evidence.script_lines(0).cores(), 0.3);
}

TEST(Evidence, OfAScriptsFunctionHasFilesAndLines) {
  Past past;
  past.add({{"main|/a.py|1|2 run|/a.py|4|6", 30, Context::user},
            {"main|/a.py|1|3 run|/b.py|8|9", 20, Context::user}});
  AlertRule rule = hot_module_rule();
  rule.patterns = {{SubjectKey::function, {"run"}}};
  const v1::Evidence evidence =
      gather_evidence(past, rule, {SubjectKey::function, "run"}, past.input().range);
  ASSERT_EQ(evidence.functions_size(), 2);
  EXPECT_EQ(name_with_place(evidence.functions(1)), "run (/b.py:8)");
  EXPECT_EQ(evidence.functions(1).kind(), "python");
  EXPECT_EQ(evidence.entry_points(1).via(), "main (/a.py:3)");
  EXPECT_THAT(evidence.stacks(0).frames(), testing::ElementsAre("main (/a.py:2)", "run (/a.py:6)"));
}

TEST(Evidence, ShortProcessesOfOneNameAreOneCause) {
  std::vector<Samples> storm{{.stack = "kernel_clone", .count = 10, .pid = 7, .thread = "bash"}};
  for (std::uint32_t pid = 100; pid < 150; ++pid) {
    storm.push_back({.stack = "do_exit", .pid = pid, .thread = "true"});
  }
  Past past;
  past.add(storm);
  const v1::Evidence evidence = gather_evidence(
      past, harmful_finding_rule(), {SubjectKey::finding, "fork-storm"}, past.input().range);
  ASSERT_EQ(evidence.processes_size(), 2);
  EXPECT_FALSE(evidence.processes(0).has_pid());
  EXPECT_EQ(evidence.processes(1).pid(), 7U);
  EXPECT_EQ(gist_of({SubjectKey::finding, "fork-storm"}, evidence).cause(),
            "process true, function do_exit");
}

}  // namespace
}  // namespace kheat
