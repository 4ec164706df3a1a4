#pragma once

#include <vector>

#include "common/time.h"
#include "daemon/model/window.h"

namespace kheat {

// The clocks at one moment.
struct ClockReading {
  MonoTime mono{};
  WallTime wall{};
  Nanos suspended{};  // since boot

  static ClockReading now();
};

// Says when windows end, and what time it was. They end on multiples of their length on the wall
// clock, so that none straddles a minute.
class WindowClock {
 public:
  WindowClock(Nanos length, const ClockReading& start);

  MonoTime started() const { return last_.mono; }
  MonoTime due() const { return due_; }

  // Ends the window at `now` and starts the next. Sets its start, end and covered time, and adds
  // an event if the wall clock was stepped or the machine slept.
  void close(const ClockReading& now, Window& window);

 private:
  void plan();

  Nanos length_;
  ClockReading last_;
  WallTime last_end_;
  MonoTime due_{};
};

}  // namespace kheat
