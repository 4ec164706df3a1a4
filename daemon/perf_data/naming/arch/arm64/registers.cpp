#include "daemon/perf_data/naming/arch/registers.h"

namespace kheat::perf {
namespace {

// perf, DWARF and a signal's frame all have x0 to x30, sp and pc in that order.
constexpr std::array<std::uint8_t, UNWIND_PC + 1> in_order() {
  std::array<std::uint8_t, UNWIND_PC + 1> numbers{};
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<std::uint8_t>(i);
  return numbers;
}

}  // namespace

constexpr std::array<std::uint8_t, UNWIND_PC + 1> kRegisterBits = in_order();
constexpr std::array<std::uint8_t, UNWIND_PC + 1> kSignalWords = in_order();
constexpr std::uint64_t kSignalRegistersAt = 312;

// The file does not say which bits are the signature. Code lies above 48 bits only on request.
std::uint64_t code_address_in(std::uint64_t word) { return word & ((std::uint64_t{1} << 48U) - 1); }

// The registers do not show whether a system call is under way.
std::uint64_t place_of_entry(const Registers& registers) { return registers[UNWIND_PC]; }

}  // namespace kheat::perf
