#pragma once

#include "kheat/v1/status.pb.h"

namespace kheat {

// What this process and its children have cost, leaving `cpu_cores` unset. Reads a few files of
// /proc.
v1::OwnCost measure_own_cost();

// That cost's `cpu_seconds` alone, which takes fewer files.
double own_cpu_seconds();

}  // namespace kheat
