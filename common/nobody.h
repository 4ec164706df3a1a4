#pragma once

#include <cstdint>

namespace kheat {

// The id of the user and of the group that own nothing, whatever the user database calls them.
inline constexpr std::uint32_t kNobody = 65534;

}  // namespace kheat
