#pragma once

#include <algorithm>

#include "common/time.h"

namespace kheat::user {

// When to try again after failures. The first may be a passing shortage or a busy machine, so the
// pause starts short and grows.
class Backoff {
 public:
  bool allows(MonoTime now) const { return now >= until_; }
  bool has_failed() const { return pause_ != 0ns; }

  void fail(MonoTime now, Nanos at_least = kSecond) {
    pause_ = std::min(std::max(std::min(pause_ * 4, kUsualLimit), at_least), kLimit);
    until_ = now + pause_;
  }

 private:
  static constexpr Nanos kUsualLimit = 5 * kMinute;
  static constexpr Nanos kLimit = 30 * kMinute;

  MonoTime until_{};
  Nanos pause_{};
};

// After a request that hung. Each further try holds up the child, and so other files' names.
inline constexpr Nanos kPauseAfterHang = 5 * kSecond;

}  // namespace kheat::user
