#pragma once

#include <algorithm>

#include "common/time.h"

namespace kheat {

// Exponential backoff: when to try again after failures. The first failure may be a passing
// shortage or a busy machine, so the pause starts short and grows. Assign {} after a success.
class Backoff {
 public:
  // Passed to fail() rather than stored, since there is a Backoff for each process and each file.
  struct Pace {
    Nanos first{};
    Nanos longest{};
    int factor = 2;
  };

  bool allows(MonoTime now) const { return now >= until_; }
  bool has_failed() const { return pause_ != 0ns; }
  MonoTime until() const { return until_; }
  Nanos pause() const { return pause_; }

  // `at_least` may exceed the pace's longest pause.
  void fail(MonoTime now, const Pace& pace, Nanos at_least = {}) {
    pause_ = std::max(std::clamp(pace.factor * pause_, pace.first, pace.longest), at_least);
    until_ = now + pause_;
  }

  // Allows a try at once. The pause after it still grows.
  void end_pause() { until_ = {}; }

 private:
  MonoTime until_{};
  Nanos pause_{};
};

}  // namespace kheat
