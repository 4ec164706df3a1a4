#include "daemon/arch/arch.h"

namespace kheat::arch {

// The timer and the IPIs come through the interrupt controller, as any device's interrupts do.
constexpr std::span<const std::string_view> kVectorTracepoints;

std::string_view name_of_vector(std::uint32_t /*vector*/) { return {}; }

}  // namespace kheat::arch
