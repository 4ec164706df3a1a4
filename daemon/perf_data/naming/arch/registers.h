#pragma once

#include <array>
#include <cstdint>

#include "bpf/arch/unwind_registers.h"

// What walking a copy of a stack needs to know of the architecture that kheat is built for.
namespace kheat::perf {

// Each array is by DWARF's numbers, and ends with the program counter.
using Registers = std::array<std::uint64_t, UNWIND_PC + 1>;

// The bit of each register in an event's sample_regs_user.
extern const std::array<std::uint8_t, UNWIND_PC + 1> kRegisterBits;
// The word of each among those that a signal has saved, from kSignalRegistersAt above the stack
// pointer.
extern const std::array<std::uint8_t, UNWIND_PC + 1> kSignalWords;
extern const std::uint64_t kSignalRegistersAt;

// Takes the signature off a return address.
std::uint64_t code_address_in(std::uint64_t word);
// Where a thread that is in the kernel was. `syscall` may be its function's last instruction.
std::uint64_t place_of_entry(const Registers& registers);

}  // namespace kheat::perf
