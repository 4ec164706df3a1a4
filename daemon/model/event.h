#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "common/time.h"
#include "daemon/model/catalog.h"

namespace kheat {

// The numbers are stored in history.
enum class EventKind : std::uint8_t {
  load,  // of a module, BPF program or trampoline
  unload,
  cpu_online,
  cpu_offline,
  gap,    // no data from `time` for `duration`; `name` says of what
  start,  // of the daemon
  stop,
  notice,  // anything else that changes how the numbers read: a new rate, a clock step
};

inline constexpr EventKind kLastEventKind = EventKind::notice;

std::string_view name_of(EventKind kind);

// Something that happened at one moment. All its text is valid UTF-8.
struct Event {
  WallTime time{};
  EventKind kind = EventKind::notice;
  std::string name;                           // the module or program, "cpu 3", ...
  ImageKind image_kind = ImageKind::unknown;  // of what was loaded or unloaded
  Nanos duration{};
  std::map<std::string, std::string> details;  // such as reason, id, loaded_by

  bool operator==(const Event&) const = default;
};

// A module, BPF program or trampoline that is in the kernel now.
struct LoadedImage {
  ImageKind kind = ImageKind::unknown;
  std::string name;
  WallTime since{};                            // 0 if it was there before the daemon
  std::map<std::string, std::string> details;  // as in its load event

  bool operator==(const LoadedImage&) const = default;
};

}  // namespace kheat
