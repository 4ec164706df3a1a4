#include "daemon/alerts/alert_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/alerts/alert_views.h"
#include "daemon/alerts/rules/evidence.h"
#include "daemon/alerts/sinks/payloads.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/store/store.h"

namespace kheat {
namespace {

Transition step_of(Transition::Kind kind, const std::string& module, WallTime time) {
  return {.kind = kind, .time = time, .began = time, .subject = {ImageKind::module, module}};
}

TEST(AlertLog, KeepsEveryOpenAlertAndABoundedPast) {
  AlertLog alert_log;
  alert_log.apply(hot_module_rule(), step_of(Transition::Kind::fired, "old", wall_from_ns(1)));
  for (int i = 0; i < 400; ++i) {
    alert_log.apply(hot_module_rule(), step_of(Transition::Kind::fired, "zfs", wall_from_ns(2)));
    alert_log.apply(hot_module_rule(), step_of(Transition::Kind::resolved, "zfs", wall_from_ns(3)));
  }
  EXPECT_EQ(alert_log.entries().size(), AlertLog::kMostResolved + 1);
  const v1::AlertsAnswer listed = list_alerts(AlertLog(alert_log.to_file()), {});
  EXPECT_EQ(listed.rows(0).module(), "old");
  EXPECT_EQ(listed.rows(1).id(), 401U);
}

TEST(AlertLog, AlertOfARemovedRuleIsResolvedAndSaysWhy) {
  AlertLog alert_log;
  alert_log.apply(hot_module_rule(), step_of(Transition::Kind::fired, "zfs", wall_from_ns(1)));
  EXPECT_TRUE(alert_log.close_all_but({hot_module_rule()}, wall_from_ns(2)).empty());
  const std::vector<v1::Alert> closed = alert_log.close_all_but({}, wall_from_ns(2));
  ASSERT_EQ(closed.size(), 1U);
  EXPECT_THAT(closed[0].summary(), testing::HasSubstr("its rule was removed"));
}

TEST(AlertLog, ResolvedAlertCanBeToldAsItWasRaised) {
  AlertLog alert_log;
  alert_log.apply(hot_module_rule(), step_of(Transition::Kind::fired, "zfs", wall_from_ns(1)));
  const v1::Alert raised = alert_log.find(1)->with_evidence();
  alert_log.close_all_but({}, wall_from_ns(2));
  EXPECT_EQ(alert_json(alert_log.find(1)->as_raised(), "host"), alert_json(raised, "host"));
}

TEST(Payloads, AlertmanagersPathIsAddedOnce) {
  for (const char* url :
       {"http://am", "http://am/", "http://am/api/v2", "http://am/api/v2/alerts"}) {
    EXPECT_EQ(alertmanager_url(url), "http://am/api/v2/alerts");
  }
}

TEST(Evidence, NamesTheWayInTheWorkAskedForAndWhoWasInterrupted) {
  CatalogBuilder builder;
  const ImageId core =
      builder.image({.kind = ImageKind::vmlinux, .kernel = true, .name = "vmlinux"});
  const ImageId nft =
      builder.image({.kind = ImageKind::module, .kernel = true, .name = "nf_tables"});
  StackId stack = kNone;
  for (const auto& [image, name] :
       std::vector<std::pair<ImageId, std::string>>{{nft, "displaced"},
                                                    {core, "__do_softirq"},
                                                    {core, "nf_hook_slow"},
                                                    {nft, "nft_do_chain"},
                                                    {nft, "nft_lookup"},
                                                    {core, "rhashtable_lookup"},
                                                    {core, "jhash"}}) {
    stack = builder.stack(stack, builder.frame(builder.function({image, name}), 0));
  }
  const ThreadId thread = builder.thread({7, 7, builder.label("nginx")});
  Window window{.start = WallTime(kDay),
                .end = WallTime(kDay + kSecond),
                .covered = kSecond,
                .catalog = builder.finish()};
  window.rows = {{{stack, thread, nft, 3, Context::softirq}, {50, (kSecond / 2).count()}},
                 {{stack, thread, core, 3, Context::softirq}, {10, (kSecond / 10).count()}}};
  window.events = {{WallTime(kDay), EventKind::load, "nf_tables", ImageKind::module}};
  const auto store = open_store({});
  store->append(window);

  v1::Evidence evidence =
      gather_evidence(*store, hot_module_rule(), {ImageKind::module, "nf_tables"},
                      {WallTime(kDay), WallTime(kDay + kSecond)});
  EXPECT_DOUBLE_EQ(evidence.cores(), 0.5);
  EXPECT_EQ(evidence.entry_points(0).name(), "nft_do_chain");
  EXPECT_EQ(evidence.entry_points(0).via(), "nf_hook_slow");
  EXPECT_EQ(evidence.core_work(0).name(), "rhashtable_lookup");
  EXPECT_EQ(evidence.core_work(0).via(), "nft_lookup");
  EXPECT_EQ(evidence.stacks(0).frames(0), "__do_softirq");
  EXPECT_EQ(evidence.cpus(0).name(), "3");
  EXPECT_EQ(evidence.processes(0).name(), "nginx");
  EXPECT_TRUE(evidence.processes(0).interrupted());
  add_code_changes(*store, {ImageKind::module, "nf_tables"},
                   {WallTime(kDay), WallTime(kDay + kSecond)}, evidence);
  EXPECT_EQ(evidence.changes(0).name(), "nf_tables");
}

}  // namespace
}  // namespace kheat
