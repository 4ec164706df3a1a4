#include <array>
#include <utility>

#include "daemon/arch/arch.h"

namespace kheat::arch {
namespace {

constexpr auto kTracedVectors = std::to_array<std::string_view>(
    {"local_timer", "reschedule", "call_function", "call_function_single", "irq_work",
     "x86_platform_ipi", "thermal_apic", "threshold_apic", "deferred_error_apic", "error_apic",
     "spurious_apic"});

}  // namespace

constexpr std::span<const std::string_view> kVectorTracepoints = kTracedVectors;

std::string_view name_of_vector(std::uint32_t vector) {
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

}  // namespace kheat::arch
