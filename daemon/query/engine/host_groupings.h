#pragma once

#include <memory>

#include "daemon/query/engine/grouping.h"

namespace kheat {

// `--by host`.
std::unique_ptr<Grouping> make_host_grouping();

// If the input has several hosts, and the groups are things of one host, such as processes, this
// gives each host groups of its own. Otherwise it returns the grouping as it is.
std::unique_ptr<Grouping> apart_by_host(std::unique_ptr<Grouping> grouping,
                                        const QueryInput& input);

}  // namespace kheat
