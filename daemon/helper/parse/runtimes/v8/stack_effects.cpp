#include "daemon/helper/parse/runtimes/v8/stack_effects.h"

#include "daemon/isa/x86/instruction.h"

namespace kheat::user::v8 {
namespace {

// A jump through a table comes within this many instructions of taking the table's address.
constexpr std::size_t kSwitchReach = 4;

// An instruction with no prefix but REX. The fields after `opcode` count only if it has a ModRM.
struct Operands {
  Operands(std::string_view code, const isa::x86::InstructionLayout& layout)
      : displacement(layout.displacement.value), immediate(layout.immediate.value) {
    const auto byte = [&](std::size_t at) -> unsigned {
      return at < code.size() ? static_cast<std::uint8_t>(code[at]) : 0;
    };
    const std::size_t at = byte(0) >> 4 == 4 ? 1 : 0;
    const unsigned rex = at == 1 ? byte(0) : 0;
    opcode = byte(at);
    is_wide = (rex & 8U) != 0;
    in_opcode = static_cast<std::uint8_t>((opcode & 7U) | (rex & 1U) << 3);
    const unsigned modrm = byte(at + 1);
    operation = modrm >> 3 & 7U;
    reg = static_cast<std::uint8_t>(operation | (rex & 4U) << 1);
    const auto rm = static_cast<std::uint8_t>((modrm & 7U) | (rex & 1U) << 3);
    if (modrm >> 6 == 3) {
      direct = rm;
    } else if ((modrm & 7U) != kRsp) {
      base = layout.rip_relative ? kNoRegister : rm;
    } else if (byte(at + 2) == 0x24 && (rex & 3U) == 0) {
      base = kRsp;
    }
  }

  unsigned opcode = 0;
  bool is_wide = false;
  std::uint8_t in_opcode = 0;
  unsigned operation = 0;
  std::uint8_t reg = 0;
  std::uint8_t direct = kNoRegister;  // the other operand, if that is a register
  std::uint8_t base = kNoRegister;    // or the register that it is a fixed distance from
  std::int64_t displacement;
  std::int64_t immediate;
};

StackEffect effect_of_move(const Operands& operands) {
  const bool is_load = operands.opcode == 0x8b;
  const std::uint8_t to = is_load ? operands.reg : operands.direct;
  const std::uint8_t from = is_load ? operands.direct : operands.reg;
  if (to == kRsp) return {.effect = from == kRbp ? Effect::empty_frame : Effect::resize};
  if (to == kRbp && from == kRsp) return {.effect = Effect::set_frame};
  if (to == kRbp) {
    const bool is_saved_fp = operands.base == kRbp && operands.displacement == 0;
    return {.effect = is_saved_fp ? Effect::restore_fp : Effect::load_fp};
  }
  if (from == kRsp && to != kNoRegister) return {.effect = Effect::copy_sp, .operand = to};
  if (operands.base != kRsp) return {};
  return {0, is_load ? Effect::load_slot : Effect::store_slot, operands.reg, operands.displacement};
}

StackEffect effect_of_arithmetic(const Operands& operands) {
  constexpr unsigned kAdd = 0;
  constexpr unsigned kSubtract = 5;
  constexpr unsigned kCompare = 7;
  if (operands.direct != kRsp || operands.operation == kCompare) return {};
  if (operands.operation == kAdd) return {.effect = Effect::grow, .amount = -operands.immediate};
  if (operands.operation != kSubtract) return {.effect = Effect::resize};
  return {.effect = Effect::grow, .amount = operands.immediate};
}

StackEffect effect_of_wide(const Operands& operands) {
  switch (operands.opcode) {
    case 0x89:
    case 0x8b:
      return effect_of_move(operands);
    case 0x81:
    case 0x83:
      return effect_of_arithmetic(operands);
    case 0x8d:  // lea
      if (operands.reg != kRsp) return {};
      if (operands.base != kRsp) return {.effect = Effect::resize};
      return {.effect = Effect::grow, .amount = -operands.displacement};
    case 0x01:  // add and sub, in each direction
    case 0x29:
      return {.effect = operands.direct == kRsp ? Effect::resize : Effect::none};
    case 0x03:
    case 0x2b:
      return {.effect = operands.reg == kRsp ? Effect::resize : Effect::none};
    default:
      return {};
  }
}

StackEffect effect_of(const Operands& operands) {
  if (operands.opcode >> 3 == 0x50 >> 3) return {0, Effect::push, operands.in_opcode};
  if (operands.opcode >> 3 == 0x58 >> 3) return {0, Effect::pop, operands.in_opcode};
  switch (operands.opcode) {
    case 0x68:
    case 0x6a:
    case 0x9c:
      return {.effect = Effect::push};
    case 0x8f:
    case 0x9d:
      return {.effect = Effect::pop};
    case 0xc9:
      return {.effect = Effect::leave};
    case 0xc2:
    case 0xc3:
    case 0xcc:
      return {.effect = Effect::stop};
    case 0xe8:
      return {.effect = Effect::call};
    case 0xe9:
    case 0xeb:
      return {.effect = Effect::jump};
    case 0xff:
      if (operands.operation == 2) return {.effect = Effect::call};
      if (operands.operation == 4) return {.effect = Effect::stop};
      if (operands.operation != 6) return {};
      if (operands.base != kRsp) return {.effect = Effect::push};
      return {.effect = Effect::push_slot, .amount = operands.displacement};
    default:
      return operands.is_wide ? effect_of_wide(operands) : StackEffect{};
  }
}

// A frame begins with its type, or with a context, a function and the number of its arguments.
void measure_frames(std::vector<StackEffect>& effects) {
  const auto is = [&](std::size_t at, Effect effect) {
    return at < effects.size() && effects[at].effect == effect;
  };
  for (std::size_t at = 0; at < effects.size(); ++at) {
    if (!is(at, Effect::set_frame) || !is(at + 1, Effect::push)) continue;
    const std::size_t pushes = effects[at + 1].operand == kNoRegister ? 1 : 3;
    const std::size_t next = at + 1 + pushes;
    effects[at].amount =
        static_cast<std::int64_t>(8 * pushes) + (is(next, Effect::grow) ? effects[next].amount : 0);
  }
}

}  // namespace

std::vector<StackEffect> stack_effects_of(std::string_view code) {
  std::vector<StackEffect> effects;
  std::size_t switch_until = 0;
  std::size_t at = 0;
  while (const auto layout = isa::x86::lay_out_instruction(code.substr(at))) {
    const Operands operands(code.substr(at, layout->size), *layout);
    StackEffect made = effect_of(operands);
    made.offset = static_cast<std::uint32_t>(at);
    at += layout->size;
    if (layout->branch && made.effect != Effect::call) {
      if (made.effect != Effect::jump) made.effect = Effect::branch;
      made.amount = static_cast<std::int64_t>(at) + operands.immediate;
    } else if (operands.opcode == 0x8d && layout->rip_relative && operands.displacement > 0) {
      switch_until = effects.size() + kSwitchReach;
    } else if (operands.opcode == 0xff && made.effect == Effect::stop &&
               effects.size() < switch_until) {
      made.effect = Effect::switch_jump;
    }
    effects.push_back(made);
  }
  measure_frames(effects);
  return effects;
}

}  // namespace kheat::user::v8
