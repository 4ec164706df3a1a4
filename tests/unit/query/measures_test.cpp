#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/error.h"
#include "daemon/export/export.h"
#include "daemon/model/trace_keys.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/views/annotate.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename Request>
Request asking_for(const std::string& measure) {
  Request request;
  request.mutable_filter()->set_measure(measure);
  return request;
}

TEST(Measures, TopTreeAndModulesShowTheWaitsThatLatencyDoes) {
  Past past;
  add_measured(past, kWaits,
               {{"sync xfs/flush schedule", 2, 6 * kTenth},
                {"read schedule", 5, 2 * kTenth},
                {"nanosleep schedule", 1, 9 * kTenth, kWaitIdle}});
  auto request = asking_for<v1::TopRequest>("waits");
  const v1::TopAnswer top = top_view(request, past.input());
  EXPECT_THAT(row_names(top), ElementsAre("flush", "read", "sync"));
  request.mutable_filter()->add_functions("schedule");
  EXPECT_EQ(top_view(request, past.input()).matched(), 7);
  EXPECT_DOUBLE_EQ(top.matched_cores() * 1000, latency_view({}, past.input()).blocked_ms());
  EXPECT_EQ(top.coverage().samples(), 7);
  EXPECT_EQ(top.coverage().measure(), "waits");
  request.mutable_filter()->set_idle_waits(true);
  EXPECT_DOUBLE_EQ(row_named(top_view(request, past.input()), "nanosleep").total_cores(), 0.9);

  const v1::TreeAnswer tree = tree_view(asking_for<v1::TreeRequest>("waits"), past.input());
  EXPECT_THAT(row_names(tree), ElementsAre("sync", "flush", "schedule", "read", "schedule"));
  const v1::ModuleRow xfs =
      row_named(modules_view(asking_for<v1::ModulesRequest>("waits"), past.input()), "xfs");
  EXPECT_DOUBLE_EQ(xfs.charged_cores(), 0.6);
  EXPECT_TRUE(xfs.contexts().empty());

  EXPECT_THAT(row_names(top_view({}, past.input())), ElementsAre("busy"));
}

TEST(Measures, TimeThatEndsNoWaitIsStillShown) {
  Past past;
  add_measured(past, kWaits, {{"lock schedule", 0, 4 * kTenth, kWaitOngoing}});
  add_measured(past, kWaits, {});
  EXPECT_DOUBLE_EQ(
      row_named(top_view(asking_for<v1::TopRequest>("waits"), past.input()), "lock").total_cores(),
      0.2);
  auto callers = asking_for<v1::TreeRequest>("waits");
  callers.set_bottom_up(true);
  EXPECT_THAT(row_names(tree_view(callers, past.input())), testing::Contains("lock"));
  EXPECT_EQ(diff_view(asking_for<v1::DiffRequest>("waits"), past.input(), past.input()).rows_size(),
            1);
}

TEST(Measures, DiffOfWhatIsCountedExactlyHasNoSamplingNoise) {
  Past before;
  Past after;
  add_measured(before, kWaits, {{"xfs/flush", 1, kTenth}});
  add_measured(after, kWaits, {{"xfs/flush", 1, 3 * kTenth}});
  const v1::DiffRow row =
      diff_view(asking_for<v1::DiffRequest>("waits"), before.input(), after.input()).rows(0);
  EXPECT_DOUBLE_EQ(row.change_cores(), 0.2);
  EXPECT_FALSE(row.within_noise());
}

TEST(Measures, ADescriptorAndATableAreAllThatANewOneNeeds) {
  const Measure allocated{.name = "allocated", .unit = Unit::bytes, .dimensions = kByModule};
  Past past;
  add_measured(past, allocated, {{"zfs/arc_grow kmalloc", 3, 4096}}).tables[0].lost = 1;
  add_measured(past, allocated, {});
  const v1::TopAnswer top = top_view(asking_for<v1::TopRequest>("allocated"), past.input());
  EXPECT_EQ(top.rows(0).self(), 3);
  EXPECT_EQ(top.rows(0).self_cores(), 2048);
  EXPECT_EQ(top.coverage().unit(), "bytes");
  EXPECT_THAT(top.coverage().bounds(0).notice(), HasSubstr("25% of events found no room"));
  EXPECT_THAT(
      export_folded(asking_for<v1::TopRequest>("allocated").filter(), past.input()).content(),
      testing::EndsWith(";kmalloc_[k] 4096\n"));
}

TEST(Measures, TheTrendOfWhatIsNotATimeIsPerSecondAsItsRowIs) {
  const Measure allocated{.name = "allocated", .unit = Unit::bytes, .dimensions = kByModule};
  Past past;
  add_measured(past, allocated, {{"kmalloc", 3, 4096}});
  add_measured(past, allocated, {{"kmalloc", 1, 1024}});
  auto request = asking_for<v1::TopRequest>("allocated");
  request.set_trend_steps(2);
  const v1::TopAnswer top = top_view(request, past.input());
  EXPECT_EQ(top.rows(0).self_cores(), 2560);
  EXPECT_THAT(top.rows(0).trend(), ElementsAre(4096, 1024));
}

TEST(Measures, ARowWithoutAStackIsShownByWhatItCounts) {
  CatalogBuilder builder;
  const TableKey key{.what = builder.label("e1000_clean"),
                     .charged = builder.image({ImageKind::module, true, "e1000"}),
                     .context = Context::softirq};
  Past past;
  Window& window = past.add({});
  window.catalog = builder.finish();
  window.tables.push_back(
      {.measure = kInterrupts, .covered = kSecond, .rows = {{key, {4, kTenth}}}});
  auto request = asking_for<v1::TopRequest>("interrupts");
  EXPECT_EQ(row_named(top_view(request, past.input()), "e1000_clean").module(), "e1000");
  request.set_by("context");
  EXPECT_THAT(row_names(top_view(request, past.input())), ElementsAre("softirq"));
}

TEST(Measures, WhatOneCannotAnswerIsRefused) {
  Past past;
  add_measured(past, kWaits, {{"schedule", 1, kTenth}});
  auto request = asking_for<v1::TopRequest>("waits");
  const auto top = [&] { top_view(request, past.input()); };
  request.set_by("context");
  EXPECT_THAT(top, ThrowsMessage<UsageError>(HasSubstr("cannot show waits by context")));
  request = asking_for<v1::TopRequest>("waits");
  request.mutable_filter()->add_contexts("softirq");
  EXPECT_THAT(top, ThrowsMessage<UsageError>(HasSubstr("--context")));
  request = asking_for<v1::TopRequest>("wait");
  EXPECT_THAT(top, ThrowsMessage<UsageError>(HasSubstr("no measure called")));
  request = asking_for<v1::TopRequest>("interrupts");
  EXPECT_THAT(top, ThrowsMessage<Error>(HasSubstr("were not traced")));

  auto annotate = asking_for<v1::AnnotateRequest>("waits");
  annotate.set_function("schedule");
  EXPECT_THAT([&] { annotate_view(annotate, past.input(), {}); },
              ThrowsMessage<UsageError>(HasSubstr("by instruction")));
  EXPECT_THROW(events_view(asking_for<v1::EventsRequest>("waits"), past.input()), UsageError);
  EXPECT_THROW(kvm_view(asking_for<v1::KvmRequest>("waits"), past.input()), UsageError);
  EXPECT_THROW(unused_modules_view(asking_for<v1::UnusedModulesRequest>("waits"), past.input(), {}),
               UsageError);
}

TEST(Measures, TheRequestForAnOffCpuExportCountsMicroseconds) {
  Past past;
  add_measured(past, kWaits, {{"read", 2, kTenth}, {"nanosleep", 1, kTenth, kWaitIdle}});
  v1::OffCpuRequest request;
  request.set_format("folded");
  EXPECT_THAT(off_cpu_view(request, past.input()).content(),
              testing::MatchesRegex("[^\n]*;read_.k. 100000\n"));
  request.set_all(true);
  EXPECT_EQ(off_cpu_view(request, past.input()).matched(), 3);
}

}  // namespace
}  // namespace kheat
