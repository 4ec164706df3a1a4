#include "daemon/isa/leaf.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>

#include "daemon/isa/x86/instruction.h"

namespace kheat::isa::x86 {
namespace {

using namespace std::string_view_literals;
using Flow = LeafStep::Kind;

constexpr unsigned kStackPointer = 4;
constexpr unsigned kFramePointer = 5;
constexpr unsigned kEscaped = 0x0f00;
constexpr char kInt3 = '\xcc';

// The parts of an instruction that say what it does, and to which registers.
struct Operation {
  unsigned opcode = 0;  // with kEscaped, if it follows 0f
  unsigned rex = 0;
  bool short_operand = false;
  std::optional<unsigned> modrm;

  unsigned variant() const { return modrm.value_or(0) >> 3U & 7U; }
  unsigned reg() const { return variant() | (rex & 4U) << 1U; }
  unsigned extended(unsigned low) const { return (low & 7U) | (rex & 1U) << 3U; }
  bool rm_is_register() const { return modrm.value_or(0) >= 0xc0; }
  unsigned rm() const { return extended(modrm.value_or(0)); }
};

Operation operation_of(std::string_view bytes, const InstructionLayout& layout) {
  std::size_t at = 0;
  const auto take = [&] { return at < bytes.size() ? static_cast<std::uint8_t>(bytes[at++]) : 0U; };
  Operation operation;
  for (;;) {
    operation.opcode = take();
    const bool is_rex = (operation.opcode & 0xf0U) == 0x40;
    const bool is_prefix = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3"sv.find(
                               static_cast<char>(operation.opcode)) != std::string_view::npos;
    if (!is_rex && !is_prefix) break;
    operation.rex = is_rex ? operation.opcode : 0;
    operation.short_operand |= operation.opcode == 0x66;
  }
  if (operation.opcode == 0x0f) operation.opcode = kEscaped | take();
  if (operation.opcode == (kEscaped | 0x38) || operation.opcode == (kEscaped | 0x3a)) ++at;
  if (at + layout.immediate.size + layout.displacement.size < layout.size) operation.modrm = take();
  return operation;
}

bool is_one_of(unsigned opcode, std::initializer_list<unsigned> opcodes) {
  return std::ranges::find(opcodes, opcode) != opcodes.end();
}

// True also where a field only looks like one of the two registers.
bool may_write_stack_or_frame_pointer(const Operation& operation) {
  const auto is_either = [](unsigned number) {
    return number == kStackPointer || number == kFramePointer;
  };
  const unsigned opcode = operation.opcode;
  if (!operation.modrm) {
    // xchg, mov of a constant and bswap have their register in the opcode.
    return is_one_of(opcode & ~7U, {0x90, 0xb0, 0xb8, 0x0fc8}) &&
           is_either(operation.extended(opcode));
  }
  const bool reg_is_variant = is_one_of(
      opcode, {0x80, 0x81, 0x83, 0xc0, 0xc1, 0xd0, 0xd1, 0xd2, 0xd3, 0xf6, 0xf7, 0x0fae, 0x0fba});
  const bool only_reads_reg = opcode == 0x89;
  return (!reg_is_variant && !only_reads_reg && is_either(operation.reg())) ||
         (operation.rm_is_register() && is_either(operation.rm()));
}

// Traps, far transfers, rare ways to push and pop, and the encodings with a third register.
bool is_not_followed(const Operation& operation) {
  if (operation.opcode == 0x0f01) {
    // All but monitor, mwait, clac, stac and rdtscp.
    return !is_one_of(operation.modrm.value_or(0), {0xc8, 0xc9, 0xca, 0xcb, 0xf9});
  }
  if (operation.opcode == 0xff) return operation.variant() == 3 || operation.variant() == 5;
  return is_one_of(
      operation.opcode,
      {0x62,   0x8f,   0xc2,   0xc4,   0xc5,   0xc8,   0xca,   0xcb,   0xcc,   0xcd,   0xcf,  0xf1,
       0x0f05, 0x0f07, 0x0f0b, 0x0f34, 0x0f35, 0x0fa0, 0x0fa1, 0x0fa8, 0x0fa9, 0x0fb9, 0x0fff});
}

// The words that an instruction pushes, if it only moves the stack pointer by a constant.
std::optional<std::int64_t> words_pushed(std::string_view bytes, const Operation& operation,
                                         const InstructionLayout& layout) {
  const unsigned opcode = operation.opcode;
  std::int64_t added = 0;
  if ((opcode & ~7U) == 0x50 || is_one_of(opcode, {0x68, 0x6a, 0x9c}) ||
      (opcode == 0xff && operation.variant() == 6)) {
    added = -8;
  } else if ((opcode & ~7U) == 0x58 || opcode == 0x9d) {
    added = 8;
  } else if (bytes.starts_with("\x48\x83\xc4") || bytes.starts_with("\x48\x81\xc4")) {
    added = layout.immediate.value;
  } else if (bytes.starts_with("\x48\x83\xec") || bytes.starts_with("\x48\x81\xec")) {
    added = -layout.immediate.value;
  } else if (bytes.starts_with("\x48\x8d\x64\x24")) {
    added = layout.displacement.value;
  } else {
    return std::nullopt;
  }
  return added % 8 == 0 ? std::optional(-added / 8) : std::nullopt;
}

// In a retpoline, a call has pushed a word, which is now replaced with the target to return to.
bool sets_retpoline_target(const CodeAt& code, std::uint64_t address, const Operation& operation) {
  const std::string_view bytes = code(address - 1);
  return operation.opcode == 0x89 && (operation.modrm.value_or(0) & 0xc7U) == 0x04 &&
         bytes.size() >= 5 && bytes[0] == kInt3 && bytes[4] == '\x24';
}

LeafStep step_of_branch(std::string_view after, const Operation& operation, LeafStep step) {
  if (operation.opcode != 0xe8) {
    step.kind = is_one_of(operation.opcode, {0xe9, 0xeb}) ? Flow::jumps : Flow::branches;
  } else if (after.starts_with(kInt3) || after.starts_with("\x0f\x0b")) {
    // Nothing returns to a trap. Thunks use such a call to jump.
    step.kind = Flow::jumps;
    step.pushed = 1;
  } else {
    step.kind = Flow::has_frame;  // the kernel's build checks that every caller has one
  }
  return step;
}

LeafStep leaf_step(const CodeAt& code, std::uint64_t address, std::int64_t pushed) {
  const std::string_view bytes = code(address);
  const auto layout = lay_out_instruction(bytes);
  if (!layout) return {};
  const Operation operation = operation_of(bytes, *layout);
  const unsigned opcode = operation.opcode;
  if (is_not_followed(operation)) return {};
  if (layout->branch) {
    const std::uint64_t target = address + layout->size + layout->immediate.value;
    return step_of_branch(bytes.substr(layout->size), operation,
                          {.size = layout->size, .target = target});
  }
  if (opcode == 0xc3) return {Flow::finds_caller};
  // mov %rsp,%rbp: the old frame pointer lies on top of the return address.
  if (bytes.starts_with("\x48\x89\xe5") || sets_retpoline_target(code, address, operation)) {
    return {.kind = Flow::finds_caller, .pushed = -1};
  }
  if (opcode == 0xff && operation.variant() == 4) return {Flow::jumps_by_register};

  const unsigned popped = (opcode & ~7U) == 0x58 ? operation.extended(opcode) : 0;
  const bool leaves_frame = opcode == 0xc9 || (popped == kFramePointer && pushed <= 0) ||
                            bytes.starts_with("\x48\x8d\x65");  // lea N(%rbp),%rsp
  if (leaves_frame || (opcode == 0xff && operation.variant() == 2)) return {Flow::has_frame};
  if (const auto words = words_pushed(bytes, operation, *layout)) {
    if (operation.short_operand || popped == kStackPointer) return {};
    return {Flow::goes_on, layout->size, *words};
  }
  if (may_write_stack_or_frame_pointer(operation)) return {};
  return {Flow::goes_on, layout->size};
}

bool call_ends_at(const CodeAt& code, std::uint64_t address) {
  constexpr std::array<std::uint8_t, 5> kSizes{5, 2, 3, 6, 7};
  return std::ranges::any_of(kSizes, [&](std::uint8_t size) {
    const std::string_view bytes = code(address - size);
    const auto layout = lay_out_instruction(bytes);
    if (!layout || layout->size != size) return false;
    const Operation operation = operation_of(bytes, *layout);
    return operation.opcode == 0xe8 || (operation.opcode == 0xff && operation.variant() == 2);
  });
}

}  // namespace

const LeafRules kLeafRules{leaf_step, call_ends_at};

}  // namespace kheat::isa::x86
