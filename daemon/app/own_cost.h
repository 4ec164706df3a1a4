#pragma once

#include "common/time.h"
#include "kheat/v1/status.pb.h"

namespace kheat {

// What this process and its children have cost in the `uptime` since it started. Reads a few files
// of /proc.
v1::OwnCost measure_own_cost(Nanos uptime);

}  // namespace kheat
