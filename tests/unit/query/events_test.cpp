#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/error.h"
#include "daemon/export/export.h"
#include "daemon/model/lock_functions.h"
#include "daemon/model/trace_keys.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

template <typename Request>
Request asking_about(std::initializer_list<const char*> events) {
  Request request;
  for (const char* event : events) request.mutable_filter()->add_events(event);
  return request;
}

TEST(Events, CyclesOfTheSamplerAndInstructionsGiveIpcWhereThereAreSamplesEnough) {
  Past past;
  Window& window = past.add({{"xfs/scan", 50}, {"rare", 3}});
  window.event = SamplingEvent::cycles;
  MeasureTable& table =
      window.tables.emplace_back(MeasureTable{event_measure("instructions:u"), kSecond});
  for (Row& row : window.rows) {
    row.weight.cycles = row.weight.samples * 1000;
    table.rows.push_back(
        {{.stack = row.stack, .thread = row.thread, .charged = row.charged, .context = row.context},
         {5, 75'000}});
  }
  const auto top =
      top_view(asking_about<v1::TopRequest>({"cpu-cycles", "instructions"}), past.input());
  EXPECT_EQ(row_named(top, "scan").self_count(), 50'000);
  EXPECT_EQ(row_named(top, "scan").other_counts().at("instructions:u"), 75'000);
  EXPECT_DOUBLE_EQ(row_named(top, "scan").instructions_per_cycle(), 1.5);
  EXPECT_FALSE(row_named(top, "rare").has_instructions_per_cycle());
  const auto modules =
      modules_view(asking_about<v1::ModulesRequest>({"instructions", "cycles"}), past.input());
  EXPECT_DOUBLE_EQ(row_named(modules, "xfs").instructions_per_cycle(), 1.5);
  EXPECT_TRUE(modules.coverage().sampled());

  window.tables.push_back({event_measure("instructions:k"), kSecond});
  EXPECT_THROW(top_view(asking_about<v1::TopRequest>({"instructions"}), past.input()), UsageError);
}

TEST(Events, OneThatWasNeverOnIsAnErrorAndNoTableOfZeros) {
  Past past;
  add_measured(past, event_measure("skb:kfree_skb"), {{"drop", 4, 4}});
  EXPECT_FALSE(
      top_view(asking_about<v1::TopRequest>({"skb:kfree_skb"}), past.input()).coverage().sampled());
  EXPECT_THROW(top_view(asking_about<v1::TopRequest>({"faults"}), past.input()), Error);
  EXPECT_THROW(top_view(asking_about<v1::TopRequest>({"skb:kfree_skb", "cycles"}), past.input()),
               Error);
}

TEST(Events, SeveralAreCountedOnlyWhileAllWereOn) {
  Past past;
  add_measured(past, event_measure("a:b"), {{"drop", 100, 100}});
  Window& both = add_measured(past, event_measure("a:b"), {{"drop", 4, 4}});
  both.tables.push_back(both.tables.front());
  both.tables.back().measure = event_measure("c:d");
  const auto top = top_view(asking_about<v1::TopRequest>({"c:d", "a:b"}), past.input());
  EXPECT_EQ(row_named(top, "drop").other_counts().at("a:b"), 4);
  both.tables.back().covered = kSecond / 2;
  EXPECT_THAT(
      [&] {
        top_view(asking_about<v1::TopRequest>({"a:b", "c:d"}), past.input());
      },
      testing::ThrowsMessage<Error>(testing::HasSubstr("never on together")));
}

TEST(Locks, TheCallerIsTheFirstFunctionOutsideTheLocksOwnCode) {
  Past past;
  const Window& window =
      past.add({{"tick raw_spin_rq_lock_nested _raw_spin_lock native_queued_spin_lock_slowpath"},
                {"wake __task_rq_lock _raw_spin_lock"},
                {"task_rq_lock _raw_spin_lock_irqsave"},
                {"reclaim folio_lruvec_lock_irqsave _raw_spin_lock_irqsave"},
                {"wait futex_q_lock _raw_spin_lock"},
                {"fault __pte_offset_map_lock _raw_spin_lock"},
                {"write nf/down_write_table mutex_lock __mutex_lock.constprop.0"},
                {"[truncated] _raw_spin_lock"}});
  std::vector<std::string> takers;
  for (const Row& row : window.rows) {
    const LockTaker taker = taker_of_lock(*window.catalog, row.stack);
    takers.push_back(window.catalog->display_name(window.catalog->function_of(taker.caller)) + ' ' +
                     std::string(taker.lock));
  }
  EXPECT_THAT(takers, testing::ElementsAre("tick rq_lock", "wake rq_lock", "task_rq_lock ",
                                           "reclaim lru_lock", "wait futex_hash_bucket",
                                           "fault ptl", "down_write_table ", "_raw_spin_lock "));
}

// Ten seconds of this much waiting in each, beside a little running.
void add_lock_waits(Past& past, std::int64_t waited) {
  for (int second = 0; second < 10; ++second) {
    Window& window = add_measured(past, kLockWaits, {{"write nf/insert", 4, waited, kLockSpins}});
    auto catalog = std::make_shared<Catalog>(*window.catalog);
    TableKey& key = window.tables.back().rows[0].key;
    key.context = Context::syscall;
    key.what = static_cast<LabelId>(catalog->labels.size());
    key.subject = key.what + 1;
    catalog->labels.insert(catalog->labels.end(), {"table_lock", "spinlock"});
    window.catalog = catalog;
  }
}

TEST(Locks, WhyFindsContentionThatOnlyTheTracepointsSeeAndNotALittleOfIt) {
  Past past;
  add_lock_waits(past, 8 * kTenth);
  const v1::WhyAnswer why = why_view({}, past.input());
  ASSERT_EQ(why.rows_size(), 1);
  EXPECT_EQ(why.rows(0).id(), "lock-contention");
  EXPECT_DOUBLE_EQ(why.rows(0).cores(), 0.8);
  EXPECT_THAT(
      why.rows(0).evidence(),
      testing::Contains(testing::HasSubstr("40 waits for table_lock (spinlock) took 8.00 s")));
  EXPECT_DOUBLE_EQ(locks_view({}, past.input()).spinning_ms(), 8000);

  Past quiet;
  add_lock_waits(quiet, 2 * kTenth);
  EXPECT_THAT(why_view({}, quiet.input()).rows(), testing::IsEmpty());
}

TEST(FlameGraph, BoxesHaveTheirSharesAndNamesStayText) {
  Past past;
  past.add({{"b", 25}, {"a xfs/<x>&]]>\xef\xbf\xbf", 75}});
  v1::ExportRequest request;
  request.set_format("svg");
  const std::string svg = export_view(request, past.input()).content();
  EXPECT_THAT(svg,
              testing::HasSubstr("<title>&#60;x&#62;&#38;]]&#62;�&#10;in xfs, 75.00% of this "
                                 "graph: 75.0% of one CPU, 75 samples</title><rect x=\"10.0000\""));
  EXPECT_THAT(svg,
              testing::ContainsRegex("<title>b&.*x=\"895.0000\" y=\"[0-9]+\" width=\"295.0000\""));
}

}  // namespace
}  // namespace kheat
