#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "daemon/model/health.h"

namespace kheat {

// Turns cgroup ids into paths, and remembers a bounded number. Collector thread only.
class CgroupNames {
 public:
  CgroupNames();
  ~CgroupNames();

  // Such as "/system.slice/cron.service", or "[unknown]". `pid` was in that cgroup a moment ago.
  // The reference lasts until the next call.
  const std::string& path(std::uint64_t id, std::uint32_t pid);

  void report(Health& health) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
