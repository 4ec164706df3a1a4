#pragma once

#include <algorithm>
#include <string>

#include "daemon/model/health.h"

namespace kheat {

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
