#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "daemon/model/health.h"

namespace kheat {

inline constexpr std::chrono::seconds kTestPatience{20};

// Whether the condition comes true in time.
template <typename Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kTestPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

template <typename Part>
Health health_of(const Part& part) {
  Health health;
  part.report(health);
  return health;
}

template <typename Part>
bool has_problem(const Part& part, const std::string& words) {
  const Health health = health_of(part);
  return std::any_of(health.problems.begin(), health.problems.end(),
                     [&](const std::string& it) { return it.find(words) != std::string::npos; });
}

}  // namespace kheat
