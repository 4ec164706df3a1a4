#pragma once

#include <string>
#include <vector>

#include "daemon/config/config.h"

namespace kheat {

// Warnings about settings that are valid, but cannot work on this host as it is now. One sentence
// each, with the fix. The checks have no side effects, and give the same result while a daemon runs
// with this configuration.
std::vector<std::string> config_warnings(const Config& config);

}  // namespace kheat
