#pragma once

#include <cstdint>
#include <string>

#include "common/unique_fd.h"
#include "daemon/model/health.h"

namespace kheat {

// The mounted cgroup v2 hierarchy. A path is like "/system.slice/cron.service", and is empty if it
// cannot be found.
class CgroupHierarchy {
 public:
  CgroupHierarchy();

  // Works after the cgroup's processes have gone, but takes CAP_DAC_READ_SEARCH.
  std::string path_of(std::uint64_t id) const;
  // Only if the process is still in that cgroup.
  std::string path_by_process(std::uint64_t id, std::uint32_t pid) const;

  // Off if no cgroup v2 hierarchy is mounted, as on a host that has only cgroup v1.
  FeatureState feature() const;

 private:
  std::string mount_point_;
  UniqueFd mount_;
};

// Throws UsageError if this host's tasks cannot be chosen by cgroup.
void require_cgroups();

}  // namespace kheat
