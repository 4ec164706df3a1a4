#pragma once

#include <string>
#include <vector>

#include "daemon/config/config_section.h"

namespace kheat {

ConfigSection push_section();

// What is valid but cannot work on this host. It sends nothing.
std::vector<std::string> push_warnings(const Config& config);

}  // namespace kheat
