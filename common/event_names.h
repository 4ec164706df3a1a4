#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// perf's names for events, and the numbers that they stand for on every host.
namespace kheat {

// On at once in one daemon. Each has tables and a share of each CPU to itself.
inline constexpr std::size_t kMostEvents = 8;

// The `type` and `config` of a perf_event_attr.
struct EventCode {
  std::uint32_t type = 0;
  std::uint64_t config = 0;

  bool operator==(const EventCode&) const = default;
};

struct GenericEvent {
  std::string name;
  EventCode code;
};

// The software, hardware and cache events, each under its usual name.
std::span<const GenericEvent> generic_events();

// An event's name in its parts: "cycles:uP" is "cycles" and "uP", "cpu/event=0x3c/k" is
// "cpu/event=0x3c/" and "k", and "sched:sched_switch" has no modifiers.
struct EventSpelling {
  std::string_view event;
  std::string_view modifiers;
};
EventSpelling split_event_name(std::string_view name);

// The code of a generic event in any of its spellings, or of a raw one such as "r01c2".
std::optional<EventCode> code_of_event(std::string_view event);
// The reverse. Empty for a code whose meaning depends on the host, as a tracepoint's does.
std::string name_of_event(EventCode code);

// One spelling for each event: "cs" is "context-switches", and "R1C2:ku" is "r1c2".
std::string usual_event_name(std::string_view name);

// The usual name without its modifiers, and without the PMU of a generic event: "cycles" for
// "cpu_core/cpu-cycles/P".
std::string plain_event_name(std::string_view name);

// Whether it has the form "skb:kfree_skb".
bool names_tracepoint(std::string_view name);
// Whether it could name an event on some host, as the name of a measure cannot.
bool looks_like_event(std::string_view name);

// Splits "a,b" and "{a,b}", but not at the commas in "cpu/event=1,umask=2/".
std::vector<std::string> split_event_list(std::string_view list);

}  // namespace kheat
