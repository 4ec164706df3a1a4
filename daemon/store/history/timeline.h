#pragma once

#include "daemon/model/window.h"

namespace kheat {

// Keeps windows in order, whatever the wall clock does. While the clock reads earlier than the
// newest window, stamps run on from that window, 5% slow, until the clock catches up with them.
// Rates are unaffected, since they rest on `covered`.
class Timeline {
 public:
  // An earlier run's history ends at `end`, and the clock reads `clock`.
  void resume(WallTime end, WallTime clock, bool stopped_cleanly);

  // Stamps the next window and its events, and adds an event for the gap since an earlier run.
  void place(Window& window);

  // How far stamps are ahead of the clock.
  Nanos lead() const { return lead_; }

 private:
  WallTime end_ = 0;
  Nanos lead_ = 0;
  bool started_ = false;
  bool stopped_cleanly_ = true;
};

// Says that no samples are known from this stretch.
Event gap_event(TimeRange span, std::string reason);

}  // namespace kheat
