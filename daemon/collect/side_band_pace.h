#pragma once

#include <algorithm>

#include "common/time.h"

namespace kheat {

// How soon the collector wakes for the side band again. On a quiet machine a BPF load is heard of
// at once, so that rows stop merging and its loader can be named. Under lasting churn the records
// are taken in batches, since waking costs more than reading them.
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
