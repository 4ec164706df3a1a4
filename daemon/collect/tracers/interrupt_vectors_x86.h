#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace kheat {

// What Linux uses one of its own interrupt vectors for. Empty if it is none of these.
inline std::string_view name_of_vector(std::uint32_t vector) {
  constexpr auto kVectors = std::to_array<std::pair<std::uint32_t, std::string_view>>({
      {0xec, "local timer"},
      {0xf4, "deferred error"},
      {0xf6, "irq work"},
      {0xf7, "platform IPI"},
      {0xf9, "error threshold"},
      {0xfa, "thermal event"},
      {0xfb, "function call IPI"},
      {0xfc, "function call IPI"},
      {0xfd, "reschedule IPI"},
      {0xfe, "APIC error"},
      {0xff, "spurious"},
  });
  for (const auto& [number, name] : kVectors) {
    if (number == vector) return name;
  }
  return {};
}

}  // namespace kheat
