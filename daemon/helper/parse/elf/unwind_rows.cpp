#include "daemon/helper/parse/elf/unwind_rows.h"

#include <dwarf.h>

#include <array>
#include <utility>

#include "daemon/base/byte_reader.h"

namespace kheat::user {
namespace {

// DW_CFA_AARCH64_negate_ra_state_with_pc, which older headers lack.
constexpr unsigned kNegateRaStateWithPc = 0x2c;

// The registers that the walker follows, as one row of DWARF's table has them.
struct FrameState {
  unwind_kind kind = UNWIND_UNSUPPORTED;
  std::uint64_t base = 0;
  std::int64_t offset = 0;  // from a register; kept while an expression defines the CFA
  std::int64_t expression_offset = 0;
  std::int64_t addend = 0;
  bool by_expression = false;
  bool is_root = false;
  std::uint64_t return_register = UNWIND_PC;
  std::int64_t return_address = UNWIND_SAME;
  std::int64_t fp = UNWIND_SAME;
  std::int64_t base_pointer = UNWIND_SAME;
  std::int64_t sp = UNWIND_SAME;  // anything else switches stacks, as longjmp does
};

// Makes the distances of the saved registers fit a rule, or gives them up. Returns its flags.
std::uint8_t narrow_slots(FrameState& state) {
  const bool is_near_base = !std::in_range<std::int16_t>(state.return_address) &&
                            !state.by_expression && state.offset % 8 == 0 &&
                            std::in_range<std::int32_t>(state.offset);
  for (std::int64_t* slot : {&state.return_address, &state.fp, &state.base_pointer}) {
    if (*slot == UNWIND_SAME || *slot % 8 != 0) continue;
    if (is_near_base) *slot += state.offset - UNWIND_NEAR_BASE_ORIGIN;
    if (*slot == 0 || !std::in_range<std::int16_t>(*slot)) *slot = UNWIND_LOST;
  }
  return is_near_base ? UNWIND_SLOTS_NEAR_BASE : 0;
}

unwind_rule rule_of(FrameState state, std::uint64_t return_column) {
  if (state.is_root) return rule_of_kind(UNWIND_ROOT);
  // A link register holds the return address until that is saved.
  if (state.return_address == UNWIND_SAME && return_column < UNWIND_PC) {
    state.return_register = return_column;
  }
  const std::uint8_t flags = narrow_slots(state);
  const std::int64_t offset = state.by_expression ? state.expression_offset : state.offset;
  const bool returns = state.return_register < UNWIND_PC ||
                       (state.return_address != UNWIND_SAME && state.return_address % 8 == 0);
  if (!returns || state.kind == UNWIND_UNSUPPORTED || state.sp != UNWIND_SAME ||
      state.base >= UNWIND_PC || !std::in_range<std::int32_t>(offset) ||
      !std::in_range<std::int16_t>(state.addend)) {
    return rule_of_kind(UNWIND_UNSUPPORTED);
  }
  return {.offset = static_cast<__s32>(offset),
          .kind = static_cast<__u8>(state.kind),
          .base = static_cast<__u8>(state.base),
          .return_register = static_cast<__u8>(state.return_register),
          .flags = flags,
          .addend = static_cast<__s16>(state.addend),
          .return_address = static_cast<__s16>(state.return_address),
          .fp = static_cast<__s16>(state.fp),
          .base_pointer = static_cast<__s16>(state.base_pointer)};
}

// Knows the expressions that linkers, compilers and OpenSSL's assembly use for the CFA.
void define_cfa_by_expression(std::string_view expression, FrameState& state) {
  ByteReader in(expression);
  state.kind = UNWIND_UNSUPPORTED;
  state.base = in.read<std::uint8_t>() - std::uint64_t{DW_OP_breg0};
  state.by_expression = true;
  state.expression_offset = in.sleb();
  state.addend = 0;

  if (const auto addend = addend_of_plt_expression(in.rest())) {
    state.kind = UNWIND_PLT;
    state.addend = *addend;
    return;
  }
  unwind_kind kind = UNWIND_REGISTER;
  while (!in.done()) {
    const auto operation = in.read<std::uint8_t>();
    std::int64_t& sum = kind == UNWIND_LOAD ? state.addend : state.expression_offset;
    if (operation == DW_OP_deref && kind == UNWIND_REGISTER) {
      kind = UNWIND_LOAD;
    } else if (operation != DW_OP_plus_uconst || __builtin_add_overflow(sum, in.uleb(), &sum)) {
      return;
    }
  }
  if (in.sound()) state.kind = kind;
}

class FrameInterpreter {
 public:
  FrameInterpreter(const FrameEntry& entry, std::vector<UnwindRow>& rows)
      : entry_(entry), common_(*entry.common), rows_(rows), address_(entry.start) {}

  void run() {
    bool understood = run(common_.instructions);
    initial_ = state_;
    understood = understood && run(entry_.instructions);
    if (!understood) state_ = {};
    if (address_ < entry_.end) rows_.push_back({address_, rule_of(state_, common_.return_column)});
  }

 private:
  bool run(std::string_view instructions) {
    for (ByteReader in(instructions); !in.done() && address_ < entry_.end;) {
      if (!step(in) || !in.sound()) return false;
    }
    return true;
  }

  bool step(ByteReader& in) {
    const auto opcode = in.read<std::uint8_t>();
    const unsigned operand = opcode & 0x3fU;
    switch (opcode >= DW_CFA_advance_loc ? opcode & 0xc0U : opcode) {
      case DW_CFA_nop:
      // The walker strips every return address, whether it is signed or not.
      case DW_CFA_AARCH64_negate_ra_state:
      case kNegateRaStateWithPc:
        break;
      case DW_CFA_GNU_args_size:
        in.uleb();
        break;
      case DW_CFA_advance_loc:
        advance(operand);
        break;
      case DW_CFA_advance_loc1:
        advance(in.read<std::uint8_t>());
        break;
      case DW_CFA_advance_loc2:
        advance(in.read<std::uint16_t>());
        break;
      case DW_CFA_advance_loc4:
        advance(in.read<std::uint32_t>());
        break;
      case DW_CFA_offset:
        place(operand, slot_at(in.uleb()));
        break;
      case DW_CFA_restore:
        restore(operand);
        break;
      case DW_CFA_def_cfa:
        define_base(in.uleb());
        state_.offset = static_cast<std::int64_t>(in.uleb());
        break;
      case DW_CFA_def_cfa_sf:
        define_base(in.uleb());
        state_.offset = scaled(in.sleb());
        break;
      case DW_CFA_def_cfa_register:
        define_base(in.uleb());
        break;
      case DW_CFA_def_cfa_offset:
        state_.offset = static_cast<std::int64_t>(in.uleb());
        break;
      case DW_CFA_def_cfa_offset_sf:
        state_.offset = scaled(in.sleb());
        break;
      case DW_CFA_def_cfa_expression:
        define_cfa_by_expression(in.take(in.uleb()), state_);
        break;
      case DW_CFA_remember_state:
        remembered_.push_back(state_);
        break;
      case DW_CFA_restore_state:
        if (remembered_.empty()) return false;
        state_ = remembered_.back();
        remembered_.pop_back();
        break;
      default:
        return step_on_register(opcode, in.uleb(), in);
    }
    return true;
  }

  bool step_on_register(unsigned opcode, std::uint64_t column, ByteReader& in) {
    switch (opcode) {
      case DW_CFA_offset_extended:
        place(column, slot_at(in.uleb()));
        break;
      case DW_CFA_offset_extended_sf:
        place(column, slot_at(in.sleb()));
        break;
      case DW_CFA_restore_extended:
        restore(column);
        break;
      case DW_CFA_same_value:
        place(column, UNWIND_SAME);
        break;
      case DW_CFA_undefined:
        place(column, UNWIND_LOST);
        if (column == common_.return_column) state_.is_root = true;
        break;
      case DW_CFA_register: {
        const std::uint64_t holder = in.uleb();
        place(column, UNWIND_LOST);
        if (column == common_.return_column && holder < UNWIND_PC) state_.return_register = holder;
        break;
      }
      case DW_CFA_expression: {
        constexpr std::array<char, 2> kAtFp{static_cast<char>(DW_OP_breg0 + UNWIND_FP), 0};
        const bool at_fp = in.take(in.uleb()) == std::string_view(kAtFp.data(), kAtFp.size());
        place(column, at_fp ? UNWIND_AT_FP : UNWIND_LOST);
        break;
      }
      case DW_CFA_val_expression:
        in.take(in.uleb());
        place(column, UNWIND_LOST);
        break;
      case DW_CFA_val_offset:
      case DW_CFA_val_offset_sf:
        in.uleb();
        place(column, UNWIND_LOST);
        break;
      default:
        return false;
    }
    return true;
  }

  void advance(std::uint64_t delta) {
    const std::uint64_t distance = delta * common_.code_alignment;
    if (distance == 0) return;
    rows_.push_back({address_, rule_of(state_, common_.return_column)});
    address_ = distance < entry_.end - address_ ? address_ + distance : entry_.end;
  }

  void define_base(std::uint64_t base) {
    state_.kind = UNWIND_REGISTER;
    state_.by_expression = false;
    state_.base = base;
    state_.addend = 0;
  }

  std::int64_t scaled(std::uint64_t factor) const {
    return static_cast<std::int64_t>(factor * static_cast<std::uint64_t>(common_.data_alignment));
  }

  std::int64_t slot_at(std::uint64_t factor) const {
    const std::int64_t offset = scaled(factor);
    const bool fits = offset != 0 && offset % 8 == 0 && std::in_range<std::int32_t>(offset);
    return fits ? offset : UNWIND_LOST;
  }

  std::int64_t* slot_of(FrameState& state, std::uint64_t column) const {
    if (column == common_.return_column) return &state.return_address;
    if (column == UNWIND_FP) return &state.fp;
    if (column == UNWIND_BASE_POINTER) return &state.base_pointer;
    return column == UNWIND_SP ? &state.sp : nullptr;
  }

  void place(std::uint64_t column, std::int64_t where) {
    if (std::int64_t* slot = slot_of(state_, column)) *slot = where;
    if (column != common_.return_column) return;
    state_.is_root = false;
    state_.return_register = UNWIND_PC;
  }

  void restore(std::uint64_t column) {
    if (const std::int64_t* slot = slot_of(initial_, column)) place(column, *slot);
  }

  const FrameEntry& entry_;
  const CommonEntry& common_;
  std::vector<UnwindRow>& rows_;
  std::uint64_t address_;
  FrameState state_, initial_;
  std::vector<FrameState> remembered_;
};

}  // namespace

void append_rows(const FrameEntry& entry, std::vector<UnwindRow>& rows) {
  if (entry.common->is_signal_frame) {
    rows.push_back({entry.start, rule_of_kind(UNWIND_SIGNAL)});
  } else {
    FrameInterpreter(entry, rows).run();
  }
}

}  // namespace kheat::user
