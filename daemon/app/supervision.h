#pragma once

#include <functional>
#include <string>

#include "common/time.h"
#include "common/unique_fd.h"

// How the daemon deals with whoever started it: signals and systemd.
namespace kheat {

class EventLoop;

// SIGTERM, SIGINT and SIGHUP, as a descriptor. Make it before any thread, since it blocks them.
class Signals {
 public:
  Signals();

  // Calls `handle` on the loop with the number of each. It must outlive the loop's run.
  void watch(EventLoop& loop, std::function<void(int)> handle) const;

 private:
  UniqueFd descriptor_;
};

// Tells systemd of a new state, such as "READY=1". Does nothing without systemd.
void notify_systemd(const std::string& state);

// Where systemd keeps a watchdog, feeds it from the loop for as long as `last_progress` moves. So
// both a stuck loop and a stuck collector get the daemon restarted.
void feed_watchdog(EventLoop& loop, std::function<MonoTime()> last_progress);

}  // namespace kheat
