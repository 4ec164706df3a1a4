#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/time.h"
#include "daemon/model/health.h"

namespace kheat {

// Turns cgroup ids into paths and the names of containers and pods, and remembers a bounded number.
// Collector thread only. No method waits for a disk.
class CgroupNames {
 public:
  struct Names {
    std::string path;  // such as "/system.slice/cron.service", or "[unknown]"
    // Empty outside one, and a short id until its name is found.
    std::string container;
    std::string pod;
  };

  CgroupNames();
  ~CgroupNames();

  // Starts to look for the names that are missing. `pid` was in that cgroup a moment ago, or is 0.
  void prepare(std::uint64_t id, std::uint32_t pid, MonoTime now);
  // Whether all that was asked for has been found, or is known to be slow.
  bool ready(MonoTime now) const;
  void take_answers();

  // The reference lasts until the next call.
  const Names& names(std::uint64_t id, std::uint32_t pid);

  void report(Health& health) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
