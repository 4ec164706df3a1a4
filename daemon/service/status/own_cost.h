#pragma once

#include "kheat/v1/status.pb.h"

namespace kheat {

// What this process and its children have cost, but for `cpu_cores`. Reads a few files of /proc.
v1::OwnCost measure_own_cost();

// Its `cpu_seconds` alone, which takes fewer files.
double own_cpu_seconds();

}  // namespace kheat
