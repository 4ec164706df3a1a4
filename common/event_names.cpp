#include "common/event_names.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/text.h"

namespace kheat {
namespace {

// Each list is in the order of the kernel's numbers.
constexpr std::array kHardwareEvents{"cycles",
                                     "instructions",
                                     "cache-references",
                                     "cache-misses",
                                     "branches",
                                     "branch-misses",
                                     "bus-cycles",
                                     "stalled-cycles-frontend",
                                     "stalled-cycles-backend",
                                     "ref-cycles"};
// The two empty ones count nothing.
constexpr std::array kSoftwareEvents{"cpu-clock",
                                     "task-clock",
                                     "page-faults",
                                     "context-switches",
                                     "cpu-migrations",
                                     "minor-faults",
                                     "major-faults",
                                     "alignment-faults",
                                     "emulation-faults",
                                     "",
                                     "",
                                     "cgroup-switches"};
constexpr std::array kCaches{"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"};
constexpr std::array<std::array<const char*, 2>, 3> kCacheAccesses{
    {{"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}}};

constexpr std::string_view kModifierLetters = "ukhIGHpPSDWebR";

std::vector<GenericEvent> list_generic_events() {
  std::vector<GenericEvent> events;
  const auto add_all = [&](std::uint32_t type, const auto& names) {
    for (std::uint64_t config = 0; config < names.size(); ++config) {
      if (*names[config] != 0) events.push_back({names[config], {type, config}});
    }
  };
  add_all(PERF_TYPE_SOFTWARE, kSoftwareEvents);
  add_all(PERF_TYPE_HARDWARE, kHardwareEvents);
  for (std::uint64_t cache = 0; cache < kCaches.size(); ++cache) {
    for (std::uint64_t access = 0; access < kCacheAccesses.size(); ++access) {
      for (const std::uint64_t missed : {0, 1}) {
        events.push_back({fmt::format("{}-{}", kCaches[cache], kCacheAccesses[access][missed]),
                          {PERF_TYPE_HW_CACHE, cache | access << 8U | missed << 16U}});
      }
    }
  }
  return events;
}

std::string without_alias(const std::string& name) {
  static const std::map<std::string, std::string> aliases{
      {"cpu-cycles", "cycles"},
      {"branch-instructions", "branches"},
      {"idle-cycles-frontend", "stalled-cycles-frontend"},
      {"idle-cycles-backend", "stalled-cycles-backend"},
      {"faults", "page-faults"},
      {"cs", "context-switches"},
      {"migrations", "cpu-migrations"}};
  const auto found = aliases.find(name);
  return found != aliases.end() ? found->second : name;
}

}  // namespace

std::span<const GenericEvent> generic_events() {
  static const std::vector<GenericEvent> events = list_generic_events();
  return events;
}

EventSpelling split_event_name(std::string_view name) {
  const std::size_t mark = name.find_last_of(":/");
  if (mark == std::string_view::npos) return {name};
  const std::string_view last = name.substr(mark + 1);
  if (last.empty() || last.find_first_not_of(kModifierLetters) != std::string_view::npos) {
    return {name};
  }
  return {name.substr(0, name[mark] == '/' ? mark + 1 : mark), last};
}

std::optional<EventCode> code_of_event(std::string_view event) {
  std::string name = lower_case(event);
  if (name.starts_with('r')) {
    const auto raw = parse_integer<std::uint64_t>(name.substr(name.starts_with("r0x") ? 3 : 1), 16);
    if (raw) return EventCode{PERF_TYPE_RAW, *raw};
  }
  std::ranges::replace(name, '_', '-');
  name = without_alias(name);
  for (const GenericEvent& each : generic_events()) {
    if (lower_case(each.name) == name) return each.code;
  }
  return std::nullopt;
}

std::string name_of_event(EventCode code) {
  if (code.type == PERF_TYPE_RAW) return fmt::format("r{:x}", code.config);
  const auto found = std::ranges::find(generic_events(), code, &GenericEvent::code);
  return found != generic_events().end() ? found->name : "";
}

std::string usual_event_name(std::string_view name) {
  const auto [event, given] = split_event_name(trim(name));
  const std::optional<EventCode> code = code_of_event(event);
  std::string usual = code ? name_of_event(*code) : std::string(event);
  std::string modifiers(given);
  if (given.find('u') != std::string_view::npos && given.find('k') != std::string_view::npos) {
    std::erase_if(modifiers, [](char letter) { return letter == 'u' || letter == 'k'; });
  }
  if (!modifiers.empty() && !usual.ends_with('/')) usual += ':';
  return usual + modifiers;
}

std::string plain_event_name(std::string_view name) {
  const std::string_view event = split_event_name(name).event;
  const std::vector<std::string_view> parts = split(event, '/');
  const std::string_view inner = parts.size() == 3 ? split(parts[1], ',').front() : event;
  // "cycles/period=1000/" has its terms where "cpu/cycles/" has its event.
  for (const std::string_view each : {split_event_name(inner).event, parts.front()}) {
    if (const auto code = code_of_event(each)) return name_of_event(*code);
  }
  return std::string(event);
}

bool names_tracepoint(std::string_view name) {
  const std::string_view event = split_event_name(name).event;
  return event.find(':') != std::string_view::npos && event.find('/') == std::string_view::npos;
}

bool looks_like_event(std::string_view name) {
  return name.find_first_of(":/") != std::string_view::npos || code_of_event(name).has_value();
}

std::vector<std::string> split_event_list(std::string_view list) {
  std::vector<std::string> names(1);
  bool in_terms = false;
  for (const char letter : list) {
    if (letter == '/') in_terms = !in_terms;
    if (letter == ',' && !in_terms) {
      names.emplace_back();
    } else if (letter != '{' && letter != '}') {
      names.back() += letter;
    }
  }
  return names;
}

}  // namespace kheat
