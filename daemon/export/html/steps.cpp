#include "daemon/export/html/steps.h"

#include <algorithm>
#include <array>

namespace kheat {
namespace {

constexpr std::int64_t kMostReportSteps = 240;

// There is none between 10 s and a minute: the minutes' roll-ups are far quicker to read.
constexpr auto kRoundSteps =
    std::to_array<Nanos>({10ms, 20ms, 50ms,  100ms, 200ms, 500ms, 1s, 2s, 5s, 10s, 1min,
                          2min, 5min, 10min, 20min, 30min, 1h,    2h, 3h, 6h, 12h});

Nanos step_for(Nanos length, Nanos window) {
  for (const Nanos step : kRoundSteps) {
    if (step % window == 0ns && step * kMostReportSteps >= length) return step;
  }
  return ((length - 1ns) / kDay / kMostReportSteps + 1) * kDay;
}

}  // namespace

TimelineSteps steps_over(TimeRange range, TimeRange extent, Nanos window) {
  window = std::max(window, kMillisecond);
  // Windows end on multiples of their length, and each belongs to the range that holds its middle.
  const auto nearest_edge = [&](WallTime time) {
    return WallTime((time.time_since_epoch() + window / 2) / window * window);
  };
  const WallTime from =
      range.from <= extent.from ? extent.from : std::max(extent.from, nearest_edge(range.from));
  WallTime to = range.to >= extent.to ? extent.to : std::min(extent.to, nearest_edge(range.to));
  if (to <= from) to = from + window;
  TimelineSteps steps{step_for(to - from, window)};
  // A live window ends a moment after its second, which must not make a step of its own.
  const Nanos sliver = std::min(window / 20, 50 * kMillisecond);
  for (WallTime at = from; at < to; at = steps.ranges.back().to) {
    const WallTime past = at + sliver;
    const WallTime edge = past - past.time_since_epoch() % steps.length + steps.length;
    steps.ranges.push_back({at, edge + sliver >= to ? to : edge});
  }
  return steps;
}

}  // namespace kheat
