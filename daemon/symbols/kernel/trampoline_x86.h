#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// The kernel reports every BPF trampoline as one page long, though newer kernels pack them
// between other code. These find how much is certain to be the trampoline's.
namespace kheat {

// Code is packed in units of 64 bytes, and no trampoline fits in one.
inline constexpr std::uint32_t kShortestTrampoline = 128;

// The length up to the first `leave` and return in its code. Nothing if the code is yet to be
// written.
std::optional<std::uint32_t> trampoline_length(std::string_view code);

}  // namespace kheat
