#pragma once

#include <string>
#include <vector>

#include "daemon/app/config_section.h"

namespace kheat {

ConfigSection alert_section();
ConfigSection sink_section();

// What is valid, but cannot work on this host as it is now. One sentence each, with the fix.
std::vector<std::string> alert_warnings(const AlertOptions& options);

}  // namespace kheat
