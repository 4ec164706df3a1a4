#include <fmt/format.h>

#include "daemon/helper/parse/disassembly/listers.h"
#include "daemon/isa/arm64/instruction.h"

namespace kheat::code {
namespace {

namespace arm64 = isa::arm64;

void replace_last_operand(InstructionText& text, const std::string& operand) {
  const std::size_t comma = text.operands.rfind(", ");
  text.operands.resize(comma == std::string::npos ? 0 : comma + 2);
  text.operands += operand;
}

std::string register_of(const arm64::WideMove& move) {
  const char width = move.is_64_bits ? 'x' : 'w';
  return move.destination == 31 ? fmt::format("{}zr", width)
                                : fmt::format("{}{}", width, move.destination);
}

InstructionText move_by_parts(const arm64::WideMove& move, const std::string& part) {
  using Kind = arm64::WideMove::Kind;
  InstructionText text{"movk", register_of(move) + ", " + part};
  if (move.kind != Kind::keeping) text.mnemonic = move.kind == Kind::inverted ? "movn" : "movz";
  if (move.shift != 0) text.operands += fmt::format(", lsl #{}", move.shift);
  return text;
}

// As assemblers write it. Capstone 4 shows -1 as `movn x0, #0`.
InstructionText plain_move(const arm64::WideMove& move) {
  using Kind = arm64::WideMove::Kind;
  if (move.kind == Kind::keeping) return move_by_parts(move, fmt::format("#{:#x}", move.immediate));
  const std::uint64_t value = move.applied_to(0);
  const std::int64_t number = move.is_64_bits || move.kind == Kind::zeroing
                                  ? static_cast<std::int64_t>(value)
                                  : static_cast<std::int32_t>(value);
  return {"mov", fmt::format("{}, #{:#x}", register_of(move), number)};
}

Instruction list_word(const KeptCode& code, std::uint32_t at, std::uint32_t word,
                      const Decode& decode) {
  Instruction made{at, arm64::kWordSize, fmt::format(".inst {:#010x}", word)};
  const auto name = reference_text(code, at);
  if (name && word == 0) {
    made.text = ".word " + *name;
    return made;
  }
  auto text = decode_newer_arm64(word);
  if (!text) text = decode(std::string_view(code.bytes).substr(at, arm64::kWordSize));
  if (!text) return made;

  if (const auto relative = arm64::as_relative(word)) {
    const std::int64_t target = at + relative->distance;
    replace_last_operand(*text, name.value_or(fmt::format("{:#x}", target)));
    if (!name && relative->kind == arm64::Relative::Kind::branch) made.jumps_to = target;
  } else if (const auto move = arm64::as_wide_move(word)) {
    text = name ? move_by_parts(*move, *name) : plain_move(*move);
  } else if (const auto add = arm64::as_add_offset(word); add && name) {
    text = {"add", fmt::format("x{}, x{}, :lo12:{}", arm64::bits(word, 0, 5), add->source, *name)};
  }
  made.text = text->joined();
  return made;
}

}  // namespace

std::vector<Instruction> list_arm64(const KeptCode& code, const Decode& decode) {
  std::vector<Instruction> instructions;
  std::uint32_t at = 0;
  for (const std::uint32_t word : arm64::words_of(code.bytes)) {
    instructions.push_back(list_word(code, at, word, decode));
    at += arm64::kWordSize;
  }
  return instructions;
}

}  // namespace kheat::code
