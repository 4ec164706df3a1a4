#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/server/call.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// Answers a call over one stretch of time, on the query pool.
using RangeAnswer = std::function<void(TimeRange, Call&)>;

// Holds the live daemon's calls until the windows that they ask about exist. A range may lie ahead
// (--for, --follow, a command's life), and a thread that waited for it would be lost to the query
// pool. So a waiting call is only an entry in a list, which advance() checks against each new
// window, posting to the pool the answers that are due. It has the collector cut a window short
// where such a range starts or ends, and moves the waiting calls when the wall clock steps.
//
// The daemon owns one while it samples. Any thread: answer() runs on the query pool, and advance()
// on the collector's thread. A waiting call costs a few comparisons per window.
class LiveRanges {
 public:
  struct Clock {
    std::function<WallTime()> now;               // as windows are stamped
    std::function<void()> cut;                   // end the current window now
    std::function<void(Nanos delay)> cut_after;  // and after a delay
  };

  // Sampling began at `started`.
  LiveRanges(Router& router, Clock clock, WallTime started);

  // Call it on the query pool: a range that is over is answered here and now.
  void answer(const v1::Range& range, Nanos usual, CallPtr call, RangeAnswer answer);

  // The archive has a new window. If history was redated, the window starts before the last one
  // ended, and waiting calls move back with it. Never blocks.
  void advance(TimeRange window);

  // Lets go of every waiting call.
  void clear();

 private:
  struct Wait;
  using WaitPtr = std::shared_ptr<Wait>;

  void admit(const WaitPtr& wait, bool may_defer);
  void follow_step(TimeRange window);
  void plan(Wait& wait, WallTime now);
  void finish(Wait& wait);
  void schedule_cut(Wait& wait, WallTime now) const;
  bool step(const WaitPtr& wait, TimeRange window);
  void conclude(WaitPtr wait, WallTime newest);
  void emit(const WaitPtr& wait, WallTime to);

  Router& router_;
  const Clock clock_;

  std::mutex mutex_;
  WallTime first_answer_;  // the end of the first second
  WallTime newest_;
  std::vector<WaitPtr> waits_;
  std::vector<WaitPtr> deferred_;  // asked just after the clock fell back
};

}  // namespace kheat
