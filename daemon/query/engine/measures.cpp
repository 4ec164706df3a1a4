#include "daemon/query/engine/measures.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/event_names.h"
#include "common/text.h"
#include "daemon/query/engine/hosts.h"

namespace kheat {
namespace {

// Tables are drained one after the other.
constexpr Nanos kBetweenDrains = 100 * kMillisecond;

// Until `visit` returns false. No samples are decoded.
void scan_tables(const QueryInput& input, const std::function<bool(const Window&)>& visit) {
  bool wanted = true;
  for (const QueryInput& host : each_host(input)) {
    if (!wanted) return;
    host.archive.scan(input.range, {.samples = false}, [&](const WindowPtr& window) {
      return wanted = visit(*window) && !(input.cancelled && input.cancelled());
    });
  }
}

// The first window that has the event in any form decides.
Measure event_in(const QueryInput& input, const std::string& name) {
  Measure asked = event_measure(name);
  std::vector<std::string> forms;
  scan_tables(input, [&](const Window& window) {
    for (const MeasureTable& table : window.tables) {
      if (table.measure.is_event && plain_event_name(table.measure.name) == name) {
        forms.push_back(table.measure.name);
      }
    }
    const bool is_there = std::ranges::count(window.tables, asked, &MeasureTable::measure) != 0 ||
                          is_sampling_event(asked, window);
    if (is_there) forms.clear();
    return !is_there && forms.empty();
  });
  if (forms.size() > 1) {
    throw UsageError(fmt::format("{} is ambiguous here", in_quotes(name)),
                     "this range has it in several forms",
                     fmt::format("use one of {}", fmt::join(forms, ", ")));
  }
  return forms.empty() ? asked : event_measure(forms.front());
}

}  // namespace

Measure measure_of(const QueryInput& input, const v1::Filter& filter) {
  if (!filter.events().empty()) return event_in(input, usual_event_name(filter.events(0)));
  const std::string& name = filter.measure();
  if (name.empty()) return kCpuTime;
  if (looks_like_event(name)) return event_in(input, usual_event_name(name));
  // kVmTime has no occurrences, and only the view of VMs knows what its parts are.
  const auto is_shown = [](const Measure& measure) {
    return measure != kVmTime && !name_of(measure.unit).empty();
  };
  std::set<Measure> measures;
  for (const Measure* known : known_measures()) measures.insert(*known);
  if (!measures.contains({.name = name})) {
    scan_tables(input, [&](const Window& window) {
      for (const MeasureTable& table : window.tables) measures.insert(table.measure);
      return !measures.contains({.name = name});
    });
  }
  std::vector<std::string_view> names;
  for (const Measure& measure : measures) {
    if (!is_shown(measure)) continue;
    if (measure.name == name) return measure;
    names.push_back(measure.name);
  }
  throw UsageError(fmt::format("there is no measure called {}", in_quotes(name)), "",
                   fmt::format("use one of {}", fmt::join(names, ", ")));
}

std::vector<v1::Filter> filters_by_event(const v1::Filter& filter) {
  if (static_cast<std::size_t>(filter.events_size()) > kMostEvents) {
    throw UsageError("that is too many events", fmt::format("the limit is {}", kMostEvents));
  }
  std::vector<v1::Filter> filters{filter};
  for (int i = 1; i < filter.events_size(); ++i) {
    filters.emplace_back(filter).mutable_events()->SwapElements(0, i);
  }
  return filters;
}

Nanos time_on(const Measure& measure, const Window& window) {
  if (measure == kCpuTime) return window.covered;
  const auto table = std::ranges::find(window.tables, measure, &MeasureTable::measure);
  if (table != window.tables.end()) return table->covered;
  return is_sampling_event(measure, window) ? window.covered : 0ns;
}

bool are_on_together(const Measure& one, const Measure& other, const Window& window) {
  const auto [shorter, longer] = std::minmax({time_on(one, window), time_on(other, window)});
  return shorter > 0ns && longer - shorter <= kBetweenDrains + longer / 20;
}

bool is_sampling_event(const Measure& measure, const Window& window) {
  return measure.name == name_of(window.event) && !window.cpus.empty();
}

std::set<std::string> events_in(const QueryInput& input) {
  std::set<std::string> names;
  scan_tables(input, [&](const Window& window) {
    if (!window.cpus.empty()) names.emplace(name_of(window.event));
    for (const MeasureTable& table : window.tables) {
      if (table.measure.is_event) names.insert(table.measure.name);
    }
    return true;
  });
  return names;
}

Error never_measured(const QueryInput& input, const v1::Filter& filter) {
  const Measure measure = measure_of(input, filter);
  const bool is_recording = !input.archive.origin().empty();
  if (!measure.trace.empty()) {
    return Error(fmt::format("{}s were not traced in this range", measure.noun),
                 "they are traced only while someone asks",
                 is_recording
                     ? fmt::format("record again with --trace {}", measure.trace)
                     : fmt::format("ask about the time to come, as --for does, or set "
                                   "always = [\"{}\"] under [trace] in kheatd's configuration",
                                   measure.trace));
  }
  const std::set<std::string> events = events_in(input);
  const std::string has = fmt::format("its events are {}", fmt::join(events, ", "));
  if (!measure.is_event) {
    return Error("this recording has no samples of CPU time", has, "choose one with --event");
  }
  std::string missing;
  for (const v1::Filter& one : filters_by_event(filter)) {
    const std::string name = measure_of(input, one).name;
    if (missing.empty() && !events.contains(name)) missing = name;
  }
  if (missing.empty() && filter.events_size() > 1) {
    return Error("these events were never on together in this range", "", "ask for one at a time");
  }
  if (missing.empty()) missing = measure.name;
  const std::string what = fmt::format("this range has no event {}", in_quotes(missing));
  if (is_recording) return Error(what, has, "choose one of those, or record again with --event");
  return Error(what, "an event is on only while someone asks",
               fmt::format("ask about the time to come, as --for does, or set events = [\"{}\"] "
                           "under [trace] in kheatd's configuration",
                           missing));
}

}  // namespace kheat
