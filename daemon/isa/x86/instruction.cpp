#include "daemon/isa/x86/instruction.h"

#include <array>

#include "bpf/arch/x86/instruction.h"

namespace kheat::isa::x86 {

std::optional<InstructionLayout> lay_out_instruction(std::string_view code) {
  std::array<std::uint8_t, X86_READ_AHEAD> bytes{};
  code.copy(reinterpret_cast<char*>(bytes.data()), X86_LONGEST_INSTRUCTION);
  x86_instruction in{};
  x86_read_opcode(bytes.data(), &in);
  x86_read_operands(bytes.data(), &in);
  if (in.size == 0 || in.size > code.size()) return std::nullopt;

  const auto field = [&](unsigned end, std::uint8_t size) {
    if (size == 0) return Field{};
    return Field{static_cast<std::uint8_t>(end - size), size, x86_number(bytes.data(), end, size)};
  };
  const bool pushes = in.map == X86_MAP_PLAIN && in.opcode == 0x68 && in.short_operand == 0;
  return InstructionLayout{.size = in.size,
                           .displacement = field(in.size - in.immediate_size, in.displacement_size),
                           .immediate = field(in.size, in.immediate_size),
                           .rip_relative = (in.modrm & 0xc7U) == 5,
                           .branch = in.form == 'r' || in.form == 'R',
                           .wide = (in.rex & X86_REX_W) != 0 || pushes};
}

}  // namespace kheat::isa::x86
