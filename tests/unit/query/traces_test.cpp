#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "daemon/model/trace_keys.h"
#include "daemon/query/traces/trace_views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

struct Waited {
  std::uint32_t tid = 0;
  std::string cause;
  std::uint32_t flags = 0;
  Amounts amounts;
};

void add_waits(Past& past, const std::vector<Waited>& waits, std::uint64_t lost = 0) {
  CatalogBuilder builder;
  MeasureTable table{.measure = kWaits, .covered = kSecond, .lost = lost};
  for (const Waited& wait : waits) {
    const ThreadId thread = builder.thread({wait.tid, wait.tid, builder.label("app")});
    table.rows.push_back(
        {{.what = builder.label(wait.cause), .thread = thread, .flags = wait.flags}, wait.amounts});
  }
  Window& window = past.add({});
  window.catalog = builder.finish();
  window.tables.push_back(std::move(table));
}

Waited waiting_throughout(std::uint32_t tid, const std::string& cause, std::uint32_t flags = 0) {
  return {tid,
          cause,
          flags | kWaitOngoing | kWaitThroughout,
          {.total = kSecond.count(), .largest = kHour.count()}};
}

TEST(Latency, AWaitAcrossWindowsCountsOnceWithAllItsTime) {
  Past past;
  Amounts last_piece = amounts_of(1500 * kMillisecond.count());
  last_piece.total = 500 * kMillisecond.count();
  add_waits(past, {waiting_throughout(7, "pipe")});
  add_waits(past, {{7, "pipe", 0, last_piece}});

  const v1::LatencyAnswer answer = latency_view({}, past.input());
  ASSERT_EQ(answer.rows_size(), 1);
  EXPECT_EQ(answer.rows(0).count(), 1U);
  EXPECT_EQ(answer.rows(0).total_ms(), 1500);
  EXPECT_EQ(answer.rows(0).max_ms(), 1500);
  EXPECT_TRUE(answer.blocked().empty());
}

TEST(Latency, ParkedThreadsAreListedButCountOnlyWhenPickedOut) {
  Past past;
  for (int second = 0; second < 2; ++second) {
    add_waits(past, {waiting_throughout(7, "futex"),
                     waiting_throughout(8, "kernel mutex", kWaitUninterruptible)});
  }
  v1::LatencyRequest request;
  const v1::LatencyAnswer machine = latency_view(request, past.input());
  ASSERT_EQ(machine.rows_size(), 1);
  EXPECT_EQ(machine.rows(0).cause(), "kernel mutex");
  EXPECT_EQ(machine.rows(0).max_ms(), 2000);
  EXPECT_EQ(machine.idle_ms(), 2000);
  ASSERT_EQ(machine.blocked_size(), 2);
  EXPECT_EQ(machine.blocked(0).tid(), 8U);
  EXPECT_EQ(machine.blocked(1).waiting_ms(), 3'600'000);

  request.mutable_filter()->add_pids(7);
  EXPECT_EQ(latency_view(request, past.input()).blocked_ms(), 2000);
}

// The notice of each bound that an answer names.
std::map<std::string, std::string> bounds_of(const v1::LatencyAnswer& answer) {
  std::map<std::string, std::string> notices;
  for (const v1::BoundMet& bound : answer.coverage().bounds()) {
    notices[bound.name()] = bound.notice();
  }
  return notices;
}

TEST(Latency, ABoundIsNamedWithItsSettingOnlyWhenItHurts) {
  Past past;
  add_waits(past, {{7, "pipe", 0, {.count = 60, .total = kSecond.count()}},
                   {7, "brief waits", 0, {.count = 30, .total = kMillisecond.count()}}});
  EXPECT_TRUE(bounds_of(latency_view({}, past.input())).empty());

  add_waits(past, {{7, "brief waits", 0, {.total = kSecond.count()}}}, 10);
  for (int second = 0; second < 5; ++second) past.add({});
  auto notices = bounds_of(latency_view({}, past.input()));
  EXPECT_THAT(notices["trace_table"], testing::ContainsRegex("^10% of waits.*wait_threshold"));
  EXPECT_THAT(notices["wait_threshold"], testing::ContainsRegex("^50% .*--threshold"));
  EXPECT_THAT(notices["trace_off"], testing::ContainsRegex("off for 5 s.*trace.always"));
}

TEST(Kvm, TimeHaltedIsNotOverhead) {
  Past past;
  CatalogBuilder builder;
  MeasureTable times{.measure = kVmTime, .covered = kSecond};
  for (const auto& [part, millis] : std::map<VmTime, int>{{VmTime::guest, 300},
                                                          {VmTime::kvm, 40},
                                                          {VmTime::vmm, 30},
                                                          {VmTime::vhost, 20},
                                                          {VmTime::queued, 10},
                                                          {VmTime::halted, 500},
                                                          {VmTime::polling, 100}}) {
    times.rows.push_back(
        {{.subject = builder.label("db"), .flags = static_cast<std::uint32_t>(part)},
         {.total = millis * kMillisecond.count()}});
  }
  Window& window = past.add({});
  window.catalog = builder.finish();
  window.tables = {{.measure = kVmExits, .covered = kSecond}, times};

  const v1::KvmAnswer answer = kvm_view({}, past.input());
  ASSERT_EQ(answer.vms_size(), 1);
  EXPECT_DOUBLE_EQ(answer.vms(0).overhead_percent(), 25);
  EXPECT_DOUBLE_EQ(answer.vms(0).halted_ms(), 600);
}

}  // namespace
}  // namespace kheat
