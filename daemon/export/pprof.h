#pragma once

#include <string>

#include "daemon/export/store_profile.h"

namespace kheat {

// The CPU time of a range as a pprof file, folded as far as the limits need. Any thread.
std::string scraped_pprof(const QueryInput& input, const StoreLimits& limits = {});

}  // namespace kheat
