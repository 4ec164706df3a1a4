#pragma once

#include <cstddef>
#include <cstdint>

#include "common/time.h"

namespace kheat {

// The query pool's scheduling classes. Each lane has its own limit on threads, so work never queues
// behind another lane's. The lanes that scan samples each have a share of the memory budget.
enum class Lane : std::uint8_t {
  prompt,     // reads no samples: status, alerts check, /metrics, and the start of every request
  glance,     // a table of the last seconds
  recent,     // any other answer about the last seconds
  dear,       // expensive: a longer range, or a query that outgrew its lane's memory
  recording,  // one piece of a recording, whose memory the size of a block bounds
};
inline constexpr std::size_t kLaneCount = 5;

// What computing an answer costs. `table` and `stacks` work may be aborted and run again from the
// start, so it must have no side effects until it sends.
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
