#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace kheat::arch {

// An entry of the lists that the build makes from the toolchain's headers.
struct SystemCall {
  std::uint32_t number;
  std::string_view name;
};

inline std::string_view name_in(std::span<const SystemCall> calls, std::uint32_t number) {
  const auto found = std::ranges::find(calls, number, &SystemCall::number);
  return found != calls.end() ? found->name : "";
}

}  // namespace kheat::arch
