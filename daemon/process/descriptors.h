#pragma once

#include <span>

namespace kheat {

// Closes every descriptor but the standard three and those in `kept`, which is in ascending order
// and may hold -1. False, with errno set, if it cannot. Async-signal-safe.
[[nodiscard]] bool close_all_but(std::span<const int> kept);

}  // namespace kheat
