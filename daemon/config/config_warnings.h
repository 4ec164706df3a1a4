#pragma once

#include <string>
#include <vector>

#include "daemon/config/config.h"

namespace kheat {

// What is valid, but cannot work on this host as it is now. One sentence each, with the fix.
// It changes nothing, and a daemon that runs with the same configuration adds no warning.
std::vector<std::string> config_warnings(const Config& config);

}  // namespace kheat
