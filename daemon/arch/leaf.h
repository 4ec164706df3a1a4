#pragma once

#include "daemon/isa/leaf.h"

namespace kheat::arch {

// Those of the architecture that the daemon is built for.
const isa::LeafRules& leaf_rules();

}  // namespace kheat::arch
