#include <algorithm>
#include <array>

#include "daemon/helper/parse/runtimes/v8/builtins.h"
#include "daemon/helper/parse/runtimes/v8/stack_effects.h"

namespace kheat::user::v8 {
namespace {

constexpr std::int64_t kDeepestReturnSlot = 4096;
constexpr std::array<std::uint8_t, 16> kDwarfNumbers{0, 2, 1,  3,  7,  6,  4,  5,
                                                     8, 9, 10, 11, 12, 13, 14, 15};

enum class ReturnIn : std::uint8_t {
  unvisited,
  unknown,
  stack,      // `depth` bytes above the stack pointer
  holder,     // the register `holder`
  old_stack,  // `depth` bytes above `sp_copy`, while a loop moves it to the top of the stack
  frame,      // `depth` bytes above the saved frame pointer
};

// Where the return address is before an instruction.
struct ReturnState {
  ReturnIn in = ReturnIn::unvisited;
  std::uint8_t holder = kNoRegister;   // has the return address, or a copy of it
  std::uint8_t sp_copy = kNoRegister;  // has the stack pointer
  std::uint8_t frames = 0;
  std::int64_t depth = 0;
  std::int64_t frame_size = 0;  // below the frame pointer; 0 if it is not known
};

constexpr ReturnState kReturnUnknown{.in = ReturnIn::unknown};
constexpr ReturnState kReturnOnTop{.in = ReturnIn::stack};
constexpr ReturnState kReturnInFrame{.in = ReturnIn::frame, .frames = 1, .depth = 8};

ReturnState on_stack_at(std::int64_t depth) {
  if (depth < 0 || depth > kDeepestReturnSlot || depth % 8 != 0) return kReturnUnknown;
  return {.in = ReturnIn::stack, .depth = depth};
}

ReturnState after_on_stack(ReturnState state, const StackEffect& step) {
  const bool has_copy = state.holder != kNoRegister;
  const auto grown = [&](std::int64_t bytes) {
    ReturnState after = on_stack_at(state.depth + bytes);
    after.holder = state.holder;
    if (after.in == ReturnIn::unknown && has_copy) after.in = ReturnIn::holder;
    return after;
  };
  switch (step.effect) {
    case Effect::push:
      return has_copy && step.operand == state.holder ? kReturnOnTop : grown(8);
    case Effect::push_slot:
      return step.amount == state.depth ? kReturnOnTop : grown(8);
    case Effect::load_slot:
      if (step.amount == state.depth) state.holder = step.operand;
      return state;
    case Effect::store_slot:
      if (has_copy && step.operand == state.holder) return on_stack_at(step.amount);
      if (step.amount != state.depth) return state;
      return has_copy ? ReturnState{ReturnIn::holder, state.holder} : kReturnUnknown;
    case Effect::pop:
      if (state.depth > 0) return grown(-8);
      if (step.operand == kNoRegister || step.operand == kRbp) return kReturnUnknown;
      return {.in = ReturnIn::holder, .holder = step.operand};
    case Effect::grow:
      // A builtin that drops its return address goes on in the place of its caller.
      return !has_copy && state.depth == 0 && step.amount == -8 ? kReturnOnTop : grown(step.amount);
    case Effect::copy_sp:
      state.sp_copy = step.operand;
      return state;
    case Effect::resize:
      state.in = state.sp_copy == kNoRegister ? ReturnIn::unknown : ReturnIn::old_stack;
      return state;
    case Effect::set_frame:
      return {.in = ReturnIn::frame, .frames = 1, .depth = state.depth, .frame_size = step.amount};
    default:
      return state;
  }
}

// The return address is needed again, so nothing overwrites the register but a call.
ReturnState after_in_holder(ReturnState state, const StackEffect& step) {
  if (step.effect == Effect::call) return kReturnUnknown;
  if (step.operand == state.holder && step.effect == Effect::push) return kReturnOnTop;
  if (step.operand == state.holder && step.effect == Effect::store_slot) {
    return on_stack_at(step.amount);
  }
  // The prologue of baseline code makes a frame in its caller's name.
  state.depth = step.effect == Effect::push && step.operand == kRbp ? 8 : 0;
  return state;
}

ReturnState after_in_frame(ReturnState state, const StackEffect& step) {
  if (step.effect == Effect::restore_fp) {
    const bool is_measured = state.frames == 1 && state.frame_size != 0;
    return is_measured ? on_stack_at(state.depth + state.frame_size) : kReturnUnknown;
  }
  if (step.effect == Effect::set_frame) {
    state.frames = 2;
  } else if (step.effect == Effect::leave || (step.effect == Effect::pop && step.operand == kRbp)) {
    if (--state.frames == 0) return on_stack_at(state.depth - 8);
  }
  return state;
}

ReturnState state_after(const ReturnState& state, const StackEffect& step) {
  if (step.effect == Effect::load_fp) return kReturnUnknown;
  if (state.in == ReturnIn::frame) return after_in_frame(state, step);
  if (state.in == ReturnIn::stack) return after_on_stack(state, step);
  if (step.effect == Effect::set_frame) {
    return state.in == ReturnIn::holder ? kReturnInFrame : kReturnUnknown;
  }
  if (state.in == ReturnIn::holder) return after_in_holder(state, step);
  return step.effect == Effect::call ? kReturnUnknown : state;
}

unwind_rule rule_of_state(const ReturnState& state) {
  unwind_rule rule{.offset = static_cast<std::int32_t>(state.depth + 8),
                   .kind = UNWIND_REGISTER,
                   .base = kDwarfNumbers[kRsp],
                   .return_register = UNWIND_PC,
                   .return_address = -8};
  switch (state.in) {
    case ReturnIn::stack:
      return rule;
    case ReturnIn::old_stack:
      rule.base = kDwarfNumbers.at(state.sp_copy);
      return rule;
    case ReturnIn::holder:
      rule.offset -= 8;
      rule.return_register = kDwarfNumbers.at(state.holder);
      rule.flags = UNWIND_CFA_IS_LOWER_BOUND;
      return rule;
    case ReturnIn::frame:
      if (state.frames > 1) rule.offset = 16;
      rule.base = kDwarfNumbers[kRbp];
      rule.fp = static_cast<std::int16_t>(-rule.offset);
      rule.base_pointer = UNWIND_LOST;
      return rule;
    default:
      return rule_of_kind(UNWIND_UNSUPPORTED);
  }
}

class BuiltinTracer {
 public:
  explicit BuiltinTracer(std::string_view code) : steps_(stack_effects_of(code)) {
    trace(kReturnOnTop);
    // Baseline code jumps to a builtin that takes its frame down.
    if (leaves_foreign_frame()) trace(kReturnInFrame);
  }

  void append_rows(std::uint64_t start, std::vector<UnwindRow>& rows) const {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      rows.push_back({start + steps_[i].offset, rule_of_state(states_[i])});
    }
  }

 private:
  void trace(const ReturnState& entry) {
    states_.assign(steps_.size(), {});
    follow(0, entry);
    // No jump names the cases of a switch, or a handler of exceptions, which is always in a frame.
    ReturnState unreached = kReturnInFrame;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (states_[i].in == ReturnIn::unvisited) follow(i, unreached);
      if (steps_[i].effect == Effect::switch_jump) unreached = states_[i];
    }
  }

  // The first path to reach an instruction decides its state. A call may never return, so paths
  // that follow one come late, and those that have lost the return address come last.
  void follow(std::size_t first, const ReturnState& entry) {
    std::vector<std::pair<std::size_t, ReturnState>> sure{{first, entry}}, after_calls, lost;
    const auto add = [&](std::size_t to, const ReturnState& state, bool follows_call) {
      auto& known = follows_call ? after_calls : sure;
      (state.in == ReturnIn::unknown ? lost : known).emplace_back(to, state);
    };
    while (!sure.empty() || !after_calls.empty() || !lost.empty()) {
      auto& late = after_calls.empty() ? lost : after_calls;
      auto& paths = sure.empty() ? late : sure;
      const auto [at, before] = paths.back();
      paths.pop_back();
      if (at >= steps_.size() || states_[at].in != ReturnIn::unvisited) continue;
      states_[at] = before;
      const StackEffect& step = steps_[at];
      ReturnState state = state_after(before, step);
      if (step.effect == Effect::branch || step.effect == Effect::jump) {
        add(index_at(step.amount), state, false);
        if (state.in == ReturnIn::old_stack && step.amount < step.offset) {
          state = on_stack_at(state.depth);
        }
      }
      if (step.effect < Effect::jump) add(at + 1, state, step.effect == Effect::call);
    }
  }

  std::size_t index_at(std::int64_t offset) const {
    const auto found =
        std::partition_point(steps_.begin(), steps_.end(),
                             [&](const StackEffect& each) { return each.offset < offset; });
    const bool is_exact = found != steps_.end() && found->offset == offset;
    return is_exact ? static_cast<std::size_t>(found - steps_.begin()) : steps_.size();
  }

  bool leaves_foreign_frame() const {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Effect effect = steps_[i].effect;
      if (effect == Effect::leave || effect == Effect::empty_frame) {
        return states_[i].in == ReturnIn::stack;
      }
    }
    return false;
  }

  std::vector<StackEffect> steps_;
  std::vector<ReturnState> states_;
};

}  // namespace

void trace_builtin(std::uint64_t start, std::string_view code, std::vector<UnwindRow>& rows) {
  BuiltinTracer(code).append_rows(start, rows);
}

}  // namespace kheat::user::v8
