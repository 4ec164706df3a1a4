#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>

#include "daemon/helper/parse/disassembly/listers.h"
#include "daemon/isa/x86/instruction.h"

namespace kheat::code {
namespace {

namespace x86 = isa::x86;

// Put in place of a blanked number, to find it again in the text.
constexpr std::uint32_t kDisplacementMark = 0x7a7b7c7d;
constexpr std::uint32_t kImmediateMark = 0x6a6b6c6d;

std::optional<std::string> reference_in(const KeptCode& code, std::size_t start,
                                        const x86::Field& field) {
  return field.size != 0 ? reference_text(code, start + field.at) : std::nullopt;
}

void put_mark(std::string& bytes, const x86::Field& field, std::uint32_t mark) {
  if (field.size >= sizeof mark) std::memcpy(bytes.data() + field.at, &mark, sizeof mark);
}

void replace_mark(std::string& text, std::uint32_t mark, const std::string& name) {
  const std::string number = fmt::format("{:#x}", mark);
  if (const auto at = text.find(number); at != std::string::npos) {
    text.replace(at, number.size(), name);
  }
}

std::string as_bytes(std::string_view bytes) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return fmt::format(".byte {:#04x}", fmt::join(first, first + bytes.size(), ", "));
}

Instruction list_instruction(const KeptCode& code, std::size_t start,
                             const x86::InstructionLayout& layout, const Decode& decode) {
  std::string bytes = code.bytes.substr(start, layout.size);
  Instruction made{static_cast<std::uint32_t>(start), layout.size, as_bytes(bytes)};
  const auto displacement = reference_in(code, start, layout.displacement);
  const auto immediate = reference_in(code, start, layout.immediate);
  if (displacement) put_mark(bytes, layout.displacement, kDisplacementMark);
  if (immediate) put_mark(bytes, layout.immediate, kImmediateMark);
  std::optional<InstructionText> text = decode(bytes);
  if (!text) return made;

  if (layout.branch && immediate) {
    text->operands = *immediate;
  } else if (layout.branch) {
    made.jumps_to = static_cast<std::int64_t>(start + layout.size) + layout.immediate.value;
    text->operands = fmt::format("{:#x}", made.jumps_to);
  } else {
    if (immediate) replace_mark(text->operands, kImmediateMark, *immediate);
    if (displacement) replace_mark(text->operands, kDisplacementMark, *displacement);
  }
  made.text = text->joined();
  return made;
}

}  // namespace

std::vector<Instruction> list_x86(const KeptCode& code, const Decode& decode) {
  std::vector<Instruction> instructions;
  std::size_t at = 0;
  while (const auto layout = x86::lay_out_instruction(std::string_view(code.bytes).substr(at))) {
    instructions.push_back(list_instruction(code, at, *layout, decode));
    at += layout->size;
  }
  return instructions;
}

}  // namespace kheat::code
