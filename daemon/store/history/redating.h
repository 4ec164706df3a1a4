#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "daemon/model/window.h"
#include "daemon/store/rollup/packing.h"

// A clock that leaps ahead leaves a hole in history, as a suspend or a power cut does, and nothing
// tells them apart at the time. If the clock then falls back across the hole, the leap was false.
// What was stamped since is moved back, which closes the hole and lets stamps follow the clock
// again.
namespace kheat {

// If stamps are ahead of the clock by less than this, Timeline closes the lead within twenty
// minutes.
inline constexpr Nanos kShortestRedating = kMinute;

// Moves all that follows a hole towards its start.
struct Redating {
  TimeRange hole;
  Nanos by{};  // at most the hole's length

  WallTime operator()(WallTime time) const {
    return time <= hole.from ? time : std::max(hole.from, time - by);
  }
  TimeRange operator()(TimeRange span) const { return {(*this)(span.from), (*this)(span.to)}; }
};

// How far the newest window's time is ahead of the wall clock.
struct ClockLead {
  WallTime end{};  // of history
  Nanos lead{};    // over the clock
  Nanos lasted{};  // for how long it has been kShortestRedating or more
};

// `holes` are those of history that end after what the clock reads.
std::optional<Redating> plan_redating(std::span<const TimeRange> holes, const ClockLead& clock);

Window redated(Window window, const Redating& redating);
// Null for a block that held nothing but the gap that is closed. Throws DamagedBlock or NewerBlock.
PackedBlockPtr redated(const PackedBlock& block, const Redating& redating);

}  // namespace kheat
