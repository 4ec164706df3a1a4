#include "daemon/store/history/timeline.h"

#include <algorithm>
#include <utility>

namespace kheat {
namespace {

constexpr int kSlewDivisor = 20;
// More than delays explain: the clock was stepped, or the machine slept.
constexpr Nanos kJump = 2 * kSecond;

}  // namespace

Event gap_event(TimeRange span, std::string reason) {
  return {.time = span.from,
          .kind = EventKind::gap,
          .name = "samples",
          .duration = span.to - span.from,
          .details = {{"reason", std::move(reason)}}};
}

void Timeline::resume(WallTime end, WallTime clock, std::string gap_reason) {
  if (started_) return;
  gap_reason_ = std::move(gap_reason);
  end_ = end;
  lead_ = std::max(end - clock, 0ns);
}

void Timeline::redate(const Redating& redating) {
  end_ = redating(end_);
  lead_ = std::max(lead_ - redating.by, 0ns);
}

void Timeline::place(Window& window) {
  if (window.end <= window.start || window.end - window.start > window.covered + kJump) {
    window.start = window.end - std::max(window.covered, kMillisecond);
  }
  const Nanos length = window.end - window.start;
  const Nanos behind = std::max(end_ - window.start, 0ns);
  const bool fell_behind = behind > (started_ ? lead_ : 0ns) + kJump;
  const WallTime clock = window.end;
  window.start += behind;
  if (behind > length / 2) window.end = window.start + length - length / kSlewDivisor;
  lead_ = window.end - clock;
  led_for_ = lead_ < kShortestRedating ? 0ns : led_for_ + length;

  for (Event& event : window.events) {
    event.time += lead_;
    if (event.kind != EventKind::gap) {
      event.time = std::clamp(event.time, window.start, window.end - 1ns);
    }
  }
  if (fell_behind) {
    window.events.push_back({.time = window.start,
                             .name = "times run ahead of the clock",
                             .details = {{"by", format_duration(lead_)},
                                         {"reason", "the clock reads earlier than history does"}}});
  }
  if (!started_ && end_ > WallTime{} && window.start > end_) {
    window.events.insert(window.events.begin(), gap_event({end_, window.start}, gap_reason_));
  }
  started_ = true;
  end_ = window.end;
}

}  // namespace kheat
