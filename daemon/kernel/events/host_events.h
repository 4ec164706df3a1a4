#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/error.h"
#include "daemon/kernel/events/counter_spec.h"
#include "daemon/kernel/events/tracepoint_spec.h"

// The events that this host has. Any thread.
namespace kheat {

using EventSpec = std::variant<CounterSpec, TracepointSpec>;

// Throws UsageError for a name that means nothing here, and Error for an event that the host cannot
// sample. Both give the nearest names.
EventSpec find_host_event(std::string_view name);

// Why perf_event_open refused an event with `code`.
Error counter_failure(std::string_view name, unsigned cpu, int code);

struct HostEvent {
  std::string name;
  std::string_view kind;  // "software", "hardware", "cache", "pmu" or "tracepoint"
};

struct HostEvents {
  std::vector<HostEvent> events;
  std::vector<std::string> notices;  // the kinds that are missing, and why
};

// Tries each hardware and cache event on one CPU, without starting it.
HostEvents list_host_events();

}  // namespace kheat
