#pragma once

#include <cstdint>
#include <string>

#include "daemon/model/recent_problem.h"

namespace kheat {

// How one push is doing. Counts run from the daemon's start.
struct PushProgress {
  std::string address;
  Nanos interval{};
  WallTime sent_until{};
  Nanos lag{};

  std::uint64_t sent_requests = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t failed_attempts = 0;
  std::uint64_t rejected_profiles = 0;
  Nanos refused{};
  Nanos expired{};

  std::string failure;          // of the last attempt
  bool wrong_endpoint = false;  // that failure will not pass by itself
  std::string save_failure;
  MonoTime last_step{};
  RecentProblem refusal{10 * kMinute};
  RecentProblem loss{kHour};

  // Adds its problems.
  void report(Health& health, MonoTime now) const;
};

}  // namespace kheat
