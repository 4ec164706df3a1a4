#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/query/engine/query_input.h"

namespace kheat {

namespace v1 {
class Coverage;
}

// Where an archive's samples were taken: "host", "kernel", "machine" and kheat's "version". For
// anything but a recording, that is this machine.
std::map<std::string, std::string> origin_of(const Archive& archive);

// Says how many recordings the range draws on, and their host and kernels. One host out of several
// is also listed in `hosts`. Does nothing for the daemon's own history.
void name_recordings(const QueryInput& input, v1::Coverage& coverage);

// Names this machine in a coverage of its history. `kernels` are those that its windows name, with
// "" for a window of version 1. Such a window from before the last boot leaves the kernel unnamed.
void name_this_machine(v1::Coverage& coverage, const std::vector<std::string>& kernels);

}  // namespace kheat
