#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "daemon/model/window.h"

// When a trouble went on. Pure functions, each O(windows).
namespace kheat {

// A pause of up to this long does not end an episode.
inline constexpr Nanos kLongestPause = 2500 * kMillisecond;

// Some time in which a trouble was found, and its cost in nanoseconds.
struct Episode {
  TimeRange range;
  Nanos active{};  // how much of the range it was found in
  std::int64_t cost = 0;

  bool operator==(const Episode&) const = default;
};

// The costliest stretch of these windows, which are in order, that lasts `long_enough` or a third
// of the time covered. Failing that, bursts that together fill a third of the time are one episode.
std::optional<Episode> worst_episode(std::span<const Episode> windows, Nanos long_enough,
                                     Nanos covered);

}  // namespace kheat
