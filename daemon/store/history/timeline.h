#pragma once

#include <string>

#include "daemon/model/window.h"
#include "daemon/store/history/redating.h"

namespace kheat {

// Keeps windows in order, whatever the wall clock does. While the clock reads earlier than the
// newest window, the times given to new windows (their stamps) run on from that window, 5% slow,
// until the clock catches up with them or history is redated. Rates are unaffected, since they rest
// on `covered`.
class Timeline {
 public:
  // An earlier run's history ends at `end`, for that reason, and the clock reads `clock`.
  void resume(WallTime end, WallTime clock, std::string gap_reason);

  // Stamps the next window and its events, and adds an event for the gap since an earlier run.
  void place(Window& window);

  // How far stamps are ahead of the clock.
  Nanos lead() const { return lead_; }
  ClockLead clock_lead() const { return {end_, lead_, led_for_}; }
  void redate(const Redating& redating);

 private:
  WallTime end_{};
  Nanos lead_{};
  Nanos led_for_{};
  bool started_ = false;
  std::string gap_reason_;
};

// Says that no samples are known from this stretch.
Event gap_event(TimeRange span, std::string reason);

}  // namespace kheat
