#include "daemon/perf_data/naming/arch/registers.h"

namespace kheat::perf {

// rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip
constexpr std::array<std::uint8_t, UNWIND_PC + 1> kRegisterBits{0,  3,  2,  1,  4,  5,  6,  7, 16,
                                                                17, 18, 19, 20, 21, 22, 23, 8};
constexpr std::array<std::uint8_t, UNWIND_PC + 1> kSignalWords{13, 12, 14, 11, 9, 8, 10, 15, 0,
                                                               1,  2,  3,  4,  5, 6, 7,  16};
constexpr std::uint64_t kSignalRegistersAt = 40;

std::uint64_t code_address_in(std::uint64_t word) { return word; }

// `syscall` is two bytes long, and leaves the address after it in rcx.
std::uint64_t place_of_entry(const Registers& registers) {
  constexpr std::size_t kRcx = 2;
  return registers[UNWIND_PC] - (registers[kRcx] == registers[UNWIND_PC] ? 2 : 0);
}

}  // namespace kheat::perf
