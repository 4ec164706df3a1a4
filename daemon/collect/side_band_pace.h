#pragma once

#include <algorithm>

#include "common/time.h"

namespace kheat {

// Limits how often the collector wakes for the side band. It is a token bucket that holds 20
// wake-ups and gains one every 100 ms. `spent_until_` is the time at which the bucket is full
// again.
//
// On a quiet machine the bucket has tokens, so a BPF load is seen within 10 ms: kernel samples stop
// sharing rows in time, and the loader can still be named. Under lasting churn the bucket is empty
// and records are read in batches, since waking costs more than reading them. A ring that is
// filling fast overrides the limit.
class SideBandPace {
 public:
  MonoTime quiet_until() const { return quiet_until_; }

  void drained(MonoTime now, bool crowded) {
    spent_until_ = std::min(std::max(spent_until_, now) + kSustained, now + kCredit + kSustained);
    const Nanos pause = std::max(kShortest, spent_until_ - now - kCredit);
    quiet_until_ = now + (crowded ? kShortest : pause);
  }

 private:
  static constexpr Nanos kShortest = 10 * kMillisecond;
  static constexpr Nanos kSustained = 100 * kMillisecond;
  static constexpr Nanos kCredit = 20 * kSustained;

  MonoTime spent_until_{};
  MonoTime quiet_until_{};
};

}  // namespace kheat
