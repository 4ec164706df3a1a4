#pragma once

#include "daemon/model/catalog.h"
#include "daemon/symbols/kernel/inventory.h"

namespace kheat {

// Adds the type and the attach point to the BPF programs and trampolines that a window mentions, so
// that their unload events and recordings have them. Each is asked about once, which takes some
// milliseconds; one that is never sampled costs nothing.
void describe_sampled_programs(const Catalog& catalog, KernelInventory& inventory);

}  // namespace kheat
