#pragma once

#include <string>

namespace kheat {

// Whether the glob names a task: by its whole name, by a worker's name without its queue, or by the
// 15 bytes that the kernel calls its comm.
bool comm_matches(const std::string& glob, const std::string& name);

}  // namespace kheat
