#include "daemon/arch/leaf.h"

namespace kheat::arch {

const isa::LeafRules& leaf_rules() { return isa::x86::kLeafRules; }

}  // namespace kheat::arch
