#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/kernel/perf/side_band.h"

namespace kheat {

// The process that a thread belongs to. Throws Error if there is none.
std::uint32_t process_of(const std::string& root, std::uint32_t tid);

// Visits a process and its living descendants, each before its children are listed.
void for_each_in_tree(const std::string& root, std::uint32_t pid,
                      const std::function<void(std::uint32_t)>& visit);

// The processes that --pid records, followed through their forks as the BPF sampler follows them.
// One bit per process id, so 512 KiB at most.
class ProcessTree {
 public:
  // Adds a process that is known to be a member at `now`, whatever older records say of its id.
  void add_living(std::uint32_t pid, MonoTime now);
  bool contains(std::uint32_t pid) const { return pid < members_.size() && members_[pid]; }

  // Removes all that a batch says of other processes.
  void filter(SideBandBatch& batch);

 private:
  void add(std::uint32_t pid);

  std::vector<bool> members_;
  MonoTime complete_since_{};
};

}  // namespace kheat
