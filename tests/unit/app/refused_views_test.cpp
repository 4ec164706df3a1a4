// Here, and not with the views' tests, because kheatd's `new` does the refusing.
#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "daemon/base/memory_meter.h"
#include "daemon/export/export.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "daemon/store/store.h"
#include "tests/unit/query/past.h"

// protobuf loses the one empty entry that it has made for a list, if that list then cannot grow.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() {
  return "leak:RepeatedPtrFieldBase::Add<\nleak:protobuf::RepeatedPtrField<*>::Add";
}

namespace kheat {
namespace {

// Returns the size of its answer.
using View = std::function<std::size_t(const QueryInput&)>;

std::map<std::string, View> every_view(const std::string& module) {
  std::map<std::string, View> views{
      {"modules", [](const QueryInput& it) { return modules_view({}, it).ByteSizeLong(); }},
      {"tree", [](const QueryInput& it) { return tree_view({}, it).ByteSizeLong(); }},
      {"events", [](const QueryInput& it) { return events_view({}, it).ByteSizeLong(); }},
      {"diff", [](const QueryInput& it) { return diff_view({}, it, it).ByteSizeLong(); }},
      {"latency", [](const QueryInput& it) { return latency_view({}, it).ByteSizeLong(); }},
      {"interrupts", [](const QueryInput& it) { return interrupts_view({}, it).ByteSizeLong(); }},
      {"kvm", [](const QueryInput& it) { return kvm_view({}, it).ByteSizeLong(); }},
      {"module", [module](const QueryInput& it) {
         v1::ModuleRequest request;
         request.set_name(module);
         return module_view(request, it, {}).ByteSizeLong();
       }}};
  for (const char* by : {"function", "process"}) {
    views[by] = [by](const QueryInput& it) {
      v1::TopRequest request;
      request.set_by(by);
      return top_view(request, it).ByteSizeLong();
    };
  }
  for (const char* format : {"folded", "pprof"}) {
    views[format] = [format](const QueryInput& it) {
      v1::ExportRequest request;
      request.set_format(format);
      return export_view(request, it).content().size();
    };
  }
  return views;
}

// Runs the view out of memory at this many points of its way. A crash or a leak fails the test too.
void refuse_at_many_points(const View& view, const QueryInput& input, std::uint64_t points) {
  MemoryBudget none;
  const std::size_t whole = view(input);
  std::uint64_t peak = 0;
  {
    const MemoryMeter meter(none);
    const MemoryMeter::Lenient unbounded;
    view(input);
    peak = meter.peak();
  }
  std::uint64_t refusals = 0;
  for (std::uint64_t point = 0; point < points; ++point) {
    const std::uint64_t room =
        std::min<std::uint64_t>(peak, MemoryMeter::kOverdraft) * point / points;
    try {
      MemoryMeter meter(none);
      meter.allocating(MemoryMeter::kOverdraft - room, false);
      view(input);
    } catch (const OverBudget&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, points / 2);
  EXPECT_EQ(view(input), whole);
}

TEST(RefusedView, UnwindsFromAnyAllocation) {
  Past past;
  std::vector<Samples> samples;
  for (const char* module : {"a", "b", "c"}) {
    for (const Context context :
         {Context::syscall, Context::softirq, Context::hardirq, Context::kthread}) {
      samples.push_back({std::string("app:main entry ") + module + "/f memcpy", 3, context});
    }
  }
  past.add(samples);
  for (const auto& [name, view] : every_view("a")) {
    SCOPED_TRACE(name);
    refuse_at_many_points(view, past.input(), 400);
  }
}

TEST(RefusedView, LeavesTheArchiveAsItWas) {
  const auto archive = open_recordings({KHEAT_FIXTURES "/released/0.1.0/scene.kheat"}, false);
  const TimeRange all = archive->extent().value_or(TimeRange{});
  const QueryInput input{*archive, all, [&] { return archive->loaded_images(); }, {}};
  for (const auto& [name, view] : every_view("vmlinux")) {
    SCOPED_TRACE(name);
    refuse_at_many_points(view, input, 8);
  }
}

}  // namespace
}  // namespace kheat
