#include "daemon/kernel/sampling/code_address_mask.h"

namespace kheat {

std::uint64_t code_address_mask() { return ~std::uint64_t{0}; }

}  // namespace kheat
