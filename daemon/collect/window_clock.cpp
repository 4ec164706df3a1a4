#include "daemon/collect/window_clock.h"

#include <algorithm>
#include <chrono>
#include <ctime>

namespace kheat {
namespace {

// A smaller difference is put down to the daemon being scheduled late, between two readings or
// after a deadline. A larger one is a step of the clock, or a suspend.
constexpr Nanos kClockStep = 250 * kMillisecond;

}  // namespace

ClockReading ClockReading::now() {
  const Nanos since_boot = read_clock(CLOCK_BOOTTIME);
  const MonoTime mono = mono_now();
  return {mono, wall_now(), since_boot - mono.time_since_epoch()};
}

WindowClock::WindowClock(Nanos length, const ClockReading& start)
    : length_(length), last_(start), last_end_(start.wall) {
  plan();
}

void WindowClock::plan() {
  const WallTime from = std::max(last_.wall, last_end_);
  const WallTime next((from.time_since_epoch() / length_ + 1) * length_);
  due_ = last_.mono + (next - last_.wall);
}

void WindowClock::close(const ClockReading& now, Window& window) {
  window.covered = now.mono - last_.mono;
  window.start = last_end_;
  window.end = now.wall;
  const Nanos slept = now.suspended - last_.suspended;
  const Nanos step = now.wall - last_.wall - window.covered - slept;

  if (slept > kClockStep) {
    window.end = window.start + window.covered;
    window.events.push_back({.time = window.end,
                             .kind = EventKind::gap,
                             .name = "suspended",
                             .duration = now.wall - window.end});
    last_end_ = now.wall;
  } else {
    if (std::chrono::abs(step) > kClockStep) {
      window.start = now.wall - window.covered;
      const char* direction = step > 0ns ? "clock set forward by " : "clock set back by ";
      window.events.push_back({.time = window.start,
                               .kind = EventKind::notice,
                               .name = direction + format_duration(std::chrono::abs(step))});
    } else if (now.mono >= due_ && now.mono - due_ < std::min(kClockStep, length_ / 4)) {
      window.end = WallTime((now.wall + length_ / 2).time_since_epoch() / length_ * length_);
    }
    last_end_ = window.end = std::max(window.end, window.start + 1ns);
  }
  last_ = now;
  plan();
}

}  // namespace kheat
