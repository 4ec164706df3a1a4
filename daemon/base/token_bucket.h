#pragma once

#include <algorithm>

#include "common/time.h"

namespace kheat {

// Gains a token in each `price` of time, and holds `burst` of them. It starts full.
class TokenBucket {
 public:
  TokenBucket(Nanos price, int burst) : price_(price), credit_(burst * price) {}

  // When it next has a token.
  MonoTime due() const { return paid_until_ - credit_; }

  bool take(MonoTime now) {
    if (now < due()) return false;
    paid_until_ = std::max(paid_until_, now) + price_;
    return true;
  }

 private:
  Nanos price_;
  Nanos credit_;
  MonoTime paid_until_{};
};

}  // namespace kheat
