#pragma once

#include <map>
#include <vector>

#include "daemon/query/engine/scan.h"

namespace kheat {

// The time that any of several hosts covers.
class JointTime {
 public:
  // One host's windows, oldest first. Of each, the measure was on for `covered`.
  void add(TimeRange window, Nanos covered);
  void add(const JointTime& other);

  // No less than any one host's.
  Nanos covered() const;
  // The stretches in which there are windows, oldest first.
  std::vector<TimeRange> stretches() const;

 private:
  using Union = std::map<WallTime, WallTime>;  // from and to, none touching another

  static void join(Union& all, TimeRange range);

  Union windows_;
  Union measured_;  // where in a window the measure was on is not known, so it counts as its start
  Nanos longest_{};
};

// What an answer rests on that adds up hosts with these coverages.
v1::Coverage coverage_of_hosts(const std::vector<v1::Coverage>& hosts, TimeRange range,
                               const JointTime& time, HostSum sum);

}  // namespace kheat
