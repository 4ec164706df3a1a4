#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "common/time.h"
#include "daemon/kernel/perf/process_events.h"
#include "daemon/kernel/sampling/raw_samples.h"

namespace kheat {

// Code that the kernel has generated or is about to free, or a BPF program's id.
struct GeneratedCodeEvent {
  enum class Kind {
    symbol_added,
    symbol_removed,
    program_loaded,  // follows the symbols of that program, from the same thread
  };

  Kind kind = Kind::symbol_added;
  MonoTime time{};
  std::uint32_t pid = 0;  // 0 for a process that must not be looked at
  std::uint32_t tid = 0;
  std::uint64_t address = 0;
  std::uint32_t size = 0;
  std::string name;  // the symbol's, or the program's tag in hex
  std::uint32_t program_id = 0;
};

// A thread has taken a new name, other than by exec.
struct Renamed {
  MonoTime time{};
  std::uint32_t tid = 0;
  TaskName name{};
};

using SideBandRecord = std::variant<ProcessEvent, GeneratedCodeEvent, Renamed>;

// What each record ends with.
inline constexpr std::uint64_t kSideBandSampleType = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;

// Nothing for a record that says nothing of use, or is too short.
std::optional<SideBandRecord> parse_side_band(const perf_event_header& header,
                                              std::string_view body);

}  // namespace kheat
