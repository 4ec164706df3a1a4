#pragma once

#include <cstddef>
#include <cstdint>

namespace kheat {

// On whose behalf code ran. The numbers are stored in history.
enum class Context : std::uint8_t { user, syscall, kthread, softirq, hardirq, guest };
inline constexpr std::size_t kContextCount = 6;

}  // namespace kheat
