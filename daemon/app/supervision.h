#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>

#include "common/time.h"
#include "common/unique_fd.h"

// How the daemon deals with whoever started it: signals and systemd.
namespace kheat {

class EventLoop;

// What became of a reload. The numbers pass between two kheatd processes.
enum class Reload : std::uint8_t { applied, needs_restart, refused };

// SIGTERM, SIGINT and SIGHUP, as a descriptor. Make it before any thread, since it blocks them.
class Signals {
 public:
  Signals();

  // SIGTERM and SIGINT stop the loop. SIGHUP calls `reload` on it, and request_reload() gets the
  // outcome. This must outlive the loop's run.
  void watch(EventLoop& loop, std::function<Reload()> reload) const;

  // Runs `work`, during which SIGTERM and SIGINT end the process at once. It must start no thread.
  static void interruptible(const std::function<void()>& work);

 private:
  UniqueFd descriptor_;
};

// Sends a daemon SIGHUP, and waits to hear what became of it. Throws Error if it does not say.
Reload request_reload(pid_t daemon);

// Whether this file's folder is missing, and is one that systemd makes at each start.
bool restart_would_make_folder_of(const std::string& path);

// Tells systemd of a new state, such as "READY=1". Does nothing without systemd.
void notify_systemd(const std::string& state);

// Where systemd keeps a watchdog, feeds it from the loop for as long as `last_progress` moves. So
// both a stuck loop and a stuck collector get the daemon restarted.
void feed_watchdog(EventLoop& loop, std::function<MonoTime()> last_progress);

}  // namespace kheat
