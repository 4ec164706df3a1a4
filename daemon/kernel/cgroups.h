#pragma once

#include <cstdint>
#include <string>

#include "common/unique_fd.h"
#include "daemon/model/health.h"

namespace kheat {

// The cgroup hierarchies that tell tasks apart: v2, and one of v1 on a host that is not all v2. An
// id is that of a sample_thread. A path is like "/system.slice/cron.service", and is empty if it
// cannot be found. For any thread.
class CgroupHierarchies {
 public:
  // As mounted at the first call. BPF programs and names must agree on what an id means.
  static const CgroupHierarchies& of_this_host();

  // The kernel's number for the v1 hierarchy, or 0 if none is used.
  int v1_number() const { return v1_.number; }

  // Works after the cgroup's processes have gone, but takes CAP_DAC_READ_SEARCH.
  std::string path_of(std::uint64_t id) const;
  // Only if the process is still in that cgroup.
  std::string path_by_process(std::uint64_t id, std::uint32_t pid) const;

  // Off if neither is mounted.
  FeatureState feature() const;

 private:
  struct Hierarchy {
    int number = 0;  // as in /proc/PID/cgroup
    std::string mount_point;
    UniqueFd mount;
  };

  CgroupHierarchies();
  const Hierarchy& hierarchy_of(std::uint64_t id) const;

  Hierarchy v2_, v1_;
};

// Throws UsageError if this host's tasks cannot be chosen by cgroup.
void require_cgroups();

}  // namespace kheat
