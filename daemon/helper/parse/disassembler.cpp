#include "daemon/helper/parse/disassembler.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "common/error.h"
#include "daemon/arch/x86/instruction_x86.h"

namespace kheat::code {
namespace {

// Put in place of a blanked number, to find it again in the text.
constexpr std::uint32_t kDisplacementMark = 0x7a7b7c7d;
constexpr std::uint32_t kImmediateMark = 0x6a6b6c6d;

template <typename Function>
Function* capstone_function(const char* name) {
  // It stays loaded: the process ends with its job.
  static void* const library =
      ::dlopen(fmt::format("libcapstone.so.{}", CS_API_MAJOR).c_str(), RTLD_NOW);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr) throw Error(fmt::format("libcapstone{} is not installed", CS_API_MAJOR));
  return reinterpret_cast<Function*>(function);
}

// "<name>" or "<address>", if the field was blanked.
std::optional<std::string> reference_text(const KeptCode& code, std::size_t start,
                                          const Field& field) {
  const auto found = std::partition_point(
      code.references.begin(), code.references.end(),
      [&](const Reference& reference) { return reference.at < start + field.at; });
  if (field.size == 0 || found == code.references.end() || found->at != start + field.at) {
    return std::nullopt;
  }
  return fmt::format("<{}>", found->name.empty() ? "address" : found->name);
}

void put_mark(std::string& bytes, const Field& field, std::uint32_t mark) {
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

}  // namespace

struct Disassembler::Capstone {
  struct Text {
    std::string mnemonic;
    std::string operands;
  };

  std::optional<Text> decode(std::string_view bytes) const {
    const auto* next = reinterpret_cast<const std::uint8_t*>(bytes.data());
    std::size_t left = bytes.size();
    std::uint64_t address = 0;
    if (!step(handle, &next, &left, &address, scratch) || left != 0) return std::nullopt;
    return Text{scratch->mnemonic, scratch->op_str};
  }

  Instruction instruction(const KeptCode& code, std::size_t start,
                          const InstructionLayout& layout) const {
    std::string bytes = code.bytes.substr(start, layout.size);
    Instruction made{static_cast<std::uint32_t>(start), layout.size, as_bytes(bytes)};
    const auto displacement = reference_text(code, start, layout.displacement);
    const auto immediate = reference_text(code, start, layout.immediate);
    if (displacement) put_mark(bytes, layout.displacement, kDisplacementMark);
    if (immediate) put_mark(bytes, layout.immediate, kImmediateMark);
    std::optional<Text> text = decode(bytes);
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
    made.text = text->operands.empty() ? text->mnemonic : text->mnemonic + ' ' + text->operands;
    return made;
  }

  decltype(&cs_disasm_iter) step = capstone_function<decltype(cs_disasm_iter)>("cs_disasm_iter");
  decltype(&cs_free) free = capstone_function<decltype(cs_free)>("cs_free");
  decltype(&cs_close) close = capstone_function<decltype(cs_close)>("cs_close");
  csh handle = 0;
  cs_insn* scratch = nullptr;
};

Disassembler::Disassembler(bool att_syntax) : capstone_(std::make_unique<Capstone>()) {
  csh& handle = capstone_->handle;
  if (capstone_function<decltype(cs_open)>("cs_open")(CS_ARCH_X86, CS_MODE_64, &handle) != 0) {
    throw Error("this build of Capstone lacks x86");
  }
  capstone_function<decltype(cs_option)>("cs_option")(
      handle, CS_OPT_SYNTAX, att_syntax ? CS_OPT_SYNTAX_ATT : CS_OPT_SYNTAX_INTEL);
  capstone_->scratch = capstone_function<decltype(cs_malloc)>("cs_malloc")(handle);
}

Disassembler::~Disassembler() {
  capstone_->free(capstone_->scratch, 1);
  capstone_->close(&capstone_->handle);
}

std::vector<Instruction> Disassembler::disassemble(const KeptCode& code) const {
  std::vector<Instruction> instructions;
  std::size_t at = 0;
  while (const auto layout = lay_out_instruction(std::string_view(code.bytes).substr(at))) {
    instructions.push_back(capstone_->instruction(code, at, *layout));
    at += layout->size;
  }
  return instructions;
}

}  // namespace kheat::code
