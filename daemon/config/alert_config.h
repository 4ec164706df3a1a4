#pragma once

#include <string>
#include <vector>

#include "daemon/alerts/rules/rule_reach.h"
#include "daemon/config/config_section.h"

namespace kheat {

ConfigSection alert_section();
ConfigSection sink_section();

// This host's CPUs as they are now. Cheap.
RuleHost this_rule_host();

// Warnings about rules and sinks that are valid, but cannot work on this host as it is now. One
// sentence each, with the fix. May block on a disk or on the user database.
std::vector<std::string> alert_warnings(const AlertOptions& options,
                                        const CollectorOptions& sampling = {});

}  // namespace kheat
