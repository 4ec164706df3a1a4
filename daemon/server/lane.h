#pragma once

#include <cstddef>
#include <cstdint>

#include "common/time.h"

namespace kheat {

// Work waits only for other work of its own lane. Each lane has its own threads, and those that
// scan have their own part of the memory budget.
enum class Lane : std::uint8_t {
  prompt,     // reads no samples: status, alerts check, /metrics, and the start of every request
  glance,     // a table of the last seconds
  recent,     // any other answer about so short a range
  dear,       // a longer range, or whatever outgrew its lane's memory
  recording,  // a piece of a recording, which the size of a block bounds
};
inline constexpr std::size_t kLaneCount = 5;

// What an answer takes. Work of the first two kinds may be given up and run again from the start,
// so it must change nothing until it sends.
enum class Effort : std::uint8_t {
  table,   // memory in proportion to the names in the range
  stacks,  // memory in proportion to its stacks, or time outside the archive
  none,    // next to nothing
};

// A scrape of /debug/pprof/profile and the default range both fit.
inline constexpr Nanos kLongestRecentRange = 16 * kSecond;

inline Lane lane_for(Effort effort, Nanos range) {
  if (effort == Effort::none) return Lane::prompt;
  if (range > kLongestRecentRange) return Lane::dear;
  return effort == Effort::table ? Lane::glance : Lane::recent;
}

}  // namespace kheat
