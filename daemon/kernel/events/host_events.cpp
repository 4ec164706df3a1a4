#include "daemon/kernel/events/host_events.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>

#include <algorithm>
#include <cerrno>

#include "common/event_names.h"
#include "common/glob.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

constexpr std::size_t kMostNearNames = 5;
constexpr const char* kSeeTheList = "kheat events --list shows what this host has";

// The daemon keeps off isolated CPUs, so trying an event on its own disturbs none.
unsigned cpu_to_try(const CounterSpec& spec) {
  const auto own = static_cast<unsigned>(std::max(::sched_getcpu(), 0));
  return spec.cpus.empty() || std::ranges::binary_search(spec.cpus, own) ? own : spec.cpus.front();
}

int refusal_of(const CounterSpec& spec) {
  const unsigned cpu = cpu_to_try(spec);
  const int event = PerfCalls().open(spec.attributes_on("", cpu), cpu);
  const UniqueFd closer(event);
  return std::max(-event, 0);
}

bool can_sample(std::string_view name) {
  const std::optional<CounterSpec> spec = find_counter("", name);
  return spec && refusal_of(*spec) == 0;
}

// Names that end in the word or match it as a glob, then misspellings, then those that hold it.
std::vector<std::string> nearest_event_names(std::string_view name) {
  std::vector<std::string> all;
  for (HostEvent& event : list_host_events().events) all.push_back(std::move(event.name));
  const std::string asked = lower_case(split_event_name(name).event);
  const std::string word = asked.substr(asked.find_last_of(":-") + 1);
  std::vector<std::string> near;
  const auto add_if = [&](const std::vector<std::string>& names, const auto& test) {
    for (const std::string& each : names) {
      if (near.size() == kMostNearNames || std::ranges::count(near, each) != 0) continue;
      if (test(lower_case(each))) near.push_back(each);
    }
  };
  add_if(all, [&](const std::string& each) {
    return each.ends_with(':' + word) || glob_matches(asked, each);
  });
  const std::string system = asked.substr(0, asked.find(':') + 1);
  add_if(all, [&](const std::string& each) {
    return !system.empty() && each.starts_with(system) && each.find(word) != std::string::npos;
  });
  // A misspelt event that this host lacks is still the one that was meant.
  std::vector<std::string> spelt = all;
  for (const GenericEvent& event : generic_events()) {
    if (!code_of_event(asked)) spelt.push_back(event.name);
  }
  add_if(near_matches(asked, spelt, kMostNearNames), [](const std::string&) { return true; });
  const bool is_generic = code_of_event(asked).has_value();
  add_if(all, [&](const std::string& each) {
    if (is_generic && each.find(':') != std::string::npos) return false;
    return word.size() > 2 && each.find(word) != std::string::npos;
  });
  return near;
}

std::string with_nearest(std::string_view name, const std::string& fix) {
  const std::vector<std::string> near = nearest_event_names(name);
  if (near.empty()) return fix;
  return fmt::format("the nearest {} {}; {}", near.size() > 1 ? "are" : "is", fmt::join(near, ", "),
                     fix);
}

UsageError unknown_event(std::string_view name) {
  std::string cause = "no software, hardware or cache event has that name";
  if (name.find_first_of("*?") != std::string_view::npos) {
    cause = "a pattern does not name one event";
  } else if (name.find('/') != std::string_view::npos) {
    cause = "the kernel has no such PMU";
  } else if (names_tracepoint(name) && !split_event_name(name).modifiers.empty()) {
    cause = "a tracepoint takes no modifier";
  } else if (names_tracepoint(name)) {
    cause = "the kernel has no such tracepoint; a module's are there only while it is loaded";
  }
  return UsageError(fmt::format("this host has no event called {}", in_quotes(name)), cause,
                    with_nearest(name, kSeeTheList));
}

}  // namespace

Error counter_failure(std::string_view name, unsigned cpu, int code) {
  if (code == EACCES || code == EPERM) return perf_failure("", cpu, code);
  const std::string what = fmt::format("cannot sample {}", name);
  if (code != ENOENT && code != ENODEV && code != EOPNOTSUPP && code != EINVAL) {
    return Error(what, fmt::format("CPU {}: {}", cpu, errno_text(code)));
  }
  const auto generic = code_of_event(plain_event_name(name));
  if (generic && generic->type == PERF_TYPE_SOFTWARE) {
    return Error(what, "this kernel is older than that event", with_nearest(name, kSeeTheList));
  }
  if (can_sample("cycles")) {
    return Error(what, "this processor has no such event, or cannot sample it",
                 with_nearest(name, kSeeTheList));
  }
  return Error(what, "this host has no PMU that can sample, so it has no hardware events",
               "in a virtual machine, expose the PMU (QEMU: -cpu host,pmu=on); the nearest "
               "without one are cpu-clock and page-faults");
}

EventSpec find_host_event(std::string_view name) {
  if (std::optional<CounterSpec> counter = find_counter("", name)) {
    if (const int code = refusal_of(*counter)) {
      throw counter_failure(name, cpu_to_try(*counter), code);
    }
    return std::move(*counter);
  }
  if (names_tracepoint(name)) {
    if (auto tracepoint = find_tracepoint(name, list_tracepoints())) return std::move(*tracepoint);
  }
  throw unknown_event(name);
}

HostEvents list_host_events() {
  HostEvents host;
  for (const GenericEvent& event : generic_events()) {
    // Opening a software event has every CPU patch its code, so only the one newer than Linux 5.10
    // is tried.
    const bool is_sure = event.code.type == PERF_TYPE_SOFTWARE && event.name != "cgroup-switches";
    if (!is_sure && !can_sample(event.name)) continue;
    host.events.push_back({event.name, event.code.type == PERF_TYPE_SOFTWARE   ? "software"
                                       : event.code.type == PERF_TYPE_HARDWARE ? "hardware"
                                                                               : "cache"});
  }
  if (std::ranges::count(host.events, "hardware", &HostEvent::kind) == 0) {
    host.notices.emplace_back("No PMU can sample here, so there are no hardware or cache events.");
  } else {
    for (std::string& name : named_pmu_events("")) host.events.push_back({std::move(name), "pmu"});
  }
  try {
    for (std::string& name : list_tracepoints()) {
      host.events.push_back({std::move(name), "tracepoint"});
    }
  } catch (const Error& error) {
    host.notices.push_back(
        fmt::format("No tracepoint is listed: {}. To mend it: {}", error.cause(), error.fix()));
  }
  return host;
}

}  // namespace kheat
