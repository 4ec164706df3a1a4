#include <array>

#include "daemon/arch/arch.h"
#include "daemon/arch/system_call_table.h"

namespace kheat::arch {

std::string_view name_of_system_call(std::uint32_t number, bool is_32_bit) {
  static constexpr auto kNative = std::to_array<SystemCall>({
#include <system_calls.inc>
  });
  static constexpr auto k32Bit = std::to_array<SystemCall>({
#include <system_calls_32.inc>
  });
  return is_32_bit ? name_in(k32Bit, number) : name_in(kNative, number);
}

}  // namespace kheat::arch
