#pragma once

#include <cstdint>

#include "common/time.h"

namespace kheat {

// Turns CPU times into whole numbers of sampling periods. What one time loses to rounding goes to
// the next, so the sum of any run of neighbours is right to within 1.
class PeriodCounter {
 public:
  explicit PeriodCounter(std::uint32_t frequency)
      : period_((kSecond / frequency).count()), rounded_off_(period_ / 2) {}

  std::int64_t count(std::int64_t nanoseconds) {
    rounded_off_ += nanoseconds;
    const std::int64_t periods = rounded_off_ / period_;
    rounded_off_ %= period_;
    return periods;
  }

 private:
  std::int64_t period_;
  std::int64_t rounded_off_;
};

}  // namespace kheat
