#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/views/event_rows.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

bool event_matches(const Event& event, const v1::Filter& filter) {
  if (filter.modules().empty() && filter.cpus().empty()) return true;
  if (is_load_or_unload(event)) {
    return std::any_of(filter.modules().begin(), filter.modules().end(), [&](const auto& pattern) {
      return module_matches(pattern, event.image_kind, event.name);
    });
  }
  return std::any_of(filter.cpus().begin(), filter.cpus().end(),
                     [&](std::uint32_t cpu) { return event.name == fmt::format("cpu {}", cpu); });
}

void refuse_sample_filters(const v1::Filter& filter) {
  const auto refuse_if = [](bool given, std::string_view option) {
    if (!given) return;
    throw UsageError(fmt::format("cannot use {} on events", option), "it selects samples",
                     "select events with --module or --cpu");
  };
  refuse_measure(filter);
  refuse_if(!filter.pids().empty(), "--pid");
  refuse_if(!filter.comms().empty(), "--comm");
  refuse_if(!filter.cgroups().empty(), "--cgroup");
  refuse_if(!filter.contexts().empty(), "--context");
  refuse_if(filter.user(), "--user");
  refuse_if(!filter.functions().empty(), "--function");
  refuse_if(!filter.subsystems().empty(), "--subsystem");
  refuse_if(!filter.syscalls().empty(), "--syscall");
  refuse_if(!filter.containers().empty(), "--container");
  refuse_if(!filter.pods().empty(), "--pod");
  refuse_if(filter.has_interrupted(), "a filter of interrupt work");
}

}  // namespace

v1::EventsAnswer events_view(const v1::EventsRequest& request, const QueryInput& input) {
  refuse_sample_filters(request.filter());
  std::vector<Event> events = input.archive.events(input.range);
  std::erase_if(events,
                [&](const Event& event) { return !event_matches(event, request.filter()); });

  v1::EventsAnswer answer;
  *answer.mutable_coverage() =
      scan_windows(input, {.processes = false, .functions = false}, [](const WindowPtr&) {});
  std::ranges::reverse(events);
  answer.set_omitted(keep_first(events, request.limit()));
  std::ranges::reverse(events);
  for (const Event& event : events) describe_event(event, *answer.add_rows());
  return answer;
}

}  // namespace kheat
