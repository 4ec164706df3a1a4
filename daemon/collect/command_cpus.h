#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "common/time.h"

namespace kheat {

// The CPUs on which the processes of --pid run, so that an isolated CPU is sampled while one of
// them is there. It looks in /proc, which disturbs no CPU: every 20 ms, or as much less often as
// keeps that under 1% of a CPU. Collector thread only.
class CommandCpus {
 public:
  MonoTime due() const { return due_; }
  void look(const std::vector<std::uint32_t>& pids);

  // Those on which a thread has been seen in the last second.
  std::set<unsigned> recent() const;

 private:
  std::map<unsigned, MonoTime> seen_;
  MonoTime due_{};
};

}  // namespace kheat
