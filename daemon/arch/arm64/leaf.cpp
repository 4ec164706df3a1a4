#include "daemon/arch/leaf.h"

namespace kheat::arch {

const isa::LeafRules& leaf_rules() { return isa::arm64::kLeafRules; }

}  // namespace kheat::arch
