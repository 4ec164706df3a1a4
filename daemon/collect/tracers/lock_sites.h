#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What the fields of a lock_site (bpf/tracers/locks.h) mean.
namespace kheat {

// In perf's words, such as "spinlock" or "rwsem:W".
std::string kind_of_lock(std::uint32_t contention_flags);
// Whether its waiter keeps the CPU all the time.
bool waiter_spins(std::uint32_t contention_flags);

// The name in the kernel's "%pS" for a lock's address. Empty if the name cannot be trusted.
std::string name_of_static_lock(std::string_view symbol);

// Empty for KNOWN_NONE.
std::string_view name_of_known_lock(std::uint32_t known);

}  // namespace kheat
