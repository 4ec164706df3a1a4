#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Where an x86-64 instruction ends and where its numbers lie. The collector needs that much and no
// more, and Capstone would cost it megabytes. It also covers the encodings that Capstone lacks.
namespace kheat::isa::x86 {

// A number in an instruction.
struct Field {
  std::uint8_t at = 0;
  std::uint8_t size = 0;   // 0 if the instruction has none
  std::int64_t value = 0;  // sign-extended
};

struct InstructionLayout {
  std::uint8_t size = 0;
  Field displacement;
  Field immediate;
  bool rip_relative = false;  // the displacement counts from the instruction's end
  bool branch = false;        // the immediate is a jump's or a call's distance from that end
  bool wide = false;          // the immediate is used as 64 bits
};

// The instruction at the start of `code`. Nothing if there is none, or it is cut short.
std::optional<InstructionLayout> lay_out_instruction(std::string_view code);

}  // namespace kheat::isa::x86
