#pragma once

#include <string>

#include "daemon/model/catalog.h"

namespace kheat {

// Whether the glob names a task: by its whole name, by a worker's name without its queue, or by the
// 15 bytes that the kernel calls its comm.
bool comm_matches(const std::string& glob, const std::string& name);

struct ContainerTitles {
  std::string container;  // "[host]" for none
  std::string pod;        // "[no pod]" for none
};

// For a thread that was stored without them, they are what its cgroup's path says.
ContainerTitles container_titles(const Catalog& catalog, const Thread& thread);

}  // namespace kheat
