#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/views/event_rows.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

struct HostEvent {
  Event event;
  const std::string* host = nullptr;
};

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
  v1::EventsAnswer answer;
  *answer.mutable_coverage() = coverage_of(input);
  const std::vector<QueryInput> hosts = each_host(input);
  std::vector<HostEvent> newest_first;
  for (const QueryInput& host : hosts) {
    std::vector<HostEvent> own;
    for (Event& event : host.archive.events(input.range)) {
      if (event_matches(event, request.filter())) own.push_back({std::move(event), &host.host});
    }
    newest_first.insert(newest_first.begin(), std::make_move_iterator(own.rbegin()),
                        std::make_move_iterator(own.rend()));
    if (hosts.size() > 1) {
      std::ranges::stable_sort(newest_first, std::greater(),
                               [](const HostEvent& each) { return each.event.time; });
    }
    answer.set_omitted(answer.omitted() + keep_first(newest_first, request.limit()));
  }
  std::ranges::reverse(newest_first);
  for (const auto& [event, host] : newest_first) {
    v1::EventRow& row = *answer.add_rows();
    describe_event(event, row);
    if (!host->empty()) row.set_host(*host);
  }
  return answer;
}

}  // namespace kheat
