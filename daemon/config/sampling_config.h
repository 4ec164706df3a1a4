#pragma once

#include <string>
#include <vector>

#include "daemon/config/config_section.h"

namespace kheat {

ConfigSection sampling_section();
ConfigSection user_stacks_section();

// The keys of [sampling] and [user_stacks] that differ and that a reload cannot apply.
std::vector<std::string> sampling_keys_needing_restart(const CollectorOptions& was,
                                                       const CollectorOptions& now);

}  // namespace kheat
