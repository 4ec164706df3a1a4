#pragma once

#include <functional>
#include <optional>

#include "daemon/export/otlp.h"
#include "daemon/model/archive.h"

namespace kheat {

// Every container has label sets of its own.
inline constexpr StoreLimits kPushLimits{.label_sets = 1000};

// One request: the CPU time of some whole windows.
struct Batch {
  TimeRange range;
  OtlpBody body;
  bool saved = false;  // it belongs in the queue's file
};

struct BatchRequest {
  WallTime from{};  // the end of a window, or 0 for the start of history
  // Given the start of the first window, returns the time before which the others must start.
  std::function<WallTime(WallTime)> limit_for;
  StoreLimits limits;
  std::function<bool()> cancelled;
  // Whether a minute with very many rows may be read from its roll-up. That costs a twentieth as
  // much, but has far fewer stacks.
  bool quick = false;
};

struct BatchReading {
  std::optional<Batch> batch;  // nothing if the windows hold no samples, or are not all there yet
  WallTime until{};            // where the next one starts
  // The time after `from` that history has deleted, or has only in one roll-up with earlier time.
  std::optional<TimeRange> expired;
};

// Windows go by their start, as they do into roll-ups. So a batch whose limit is a whole minute
// ends where that minute's roll-up does. Throws Error once it is cancelled.
BatchReading read_batch(const Archive& archive, const BatchRequest& request);

}  // namespace kheat
