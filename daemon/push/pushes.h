#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/push/options.h"
#include "daemon/push/progress.h"
#include "daemon/store/store.h"

namespace kheat {

// Runs each [[push]] of the configuration on a thread of its own.
//
// A queue belongs to the push with its URL. The queues of URLs that have gone pass to the pushes
// with new ones, in order, so that mending a URL loses nothing. Any other new push starts at the
// end of history, and any other queue is deleted.
class Pushes {
 public:
  // Call it before the store gets this run's first window. `state_dir` may be empty.
  Pushes(const Store& store, std::string state_dir);
  // Gives each push a few seconds to send the rest.
  ~Pushes();
  Pushes(const Pushes&) = delete;
  Pushes& operator=(const Pushes&) = delete;

  // Main thread. An attempt that is under way goes on, unless its push is removed.
  void configure(const std::vector<PushOptions>& wanted);

  // In the order of the configuration. Any thread.
  std::vector<PushProgress> progress() const;

  // Adds the problems of all pushes. Any thread.
  void report(Health& health, MonoTime now) const;

 private:
  class Worker;

  std::unique_ptr<Worker> new_worker(std::size_t slot) const;
  std::string path_of(std::size_t slot) const;

  const Store& store_;
  const std::string state_dir_;
  std::vector<RecentProblem> lost_queues_;  // only the constructor changes it
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace kheat
