#pragma once

#include <cstdint>

namespace kheat {

// The bits of a user's return address that are the address. Pointer authentication puts a signature
// into the others. Each architecture defines this, in arch/.
std::uint64_t code_address_mask();

}  // namespace kheat
