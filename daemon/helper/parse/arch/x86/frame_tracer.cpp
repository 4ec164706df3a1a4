#include "daemon/helper/parse/arch/x86/frame_tracer.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kheat::user {
namespace {

using Depth = std::optional<std::int32_t>;

constexpr std::size_t kStepsForEachByte = 16;
constexpr std::size_t kMostFinalCalls = 8;
constexpr std::int32_t kEntryDepth = 8;
constexpr std::int32_t kCallAlignment = 16;

Depth raised(Depth depth, std::int64_t bytes) {
  if (!depth || !std::in_range<std::int32_t>(*depth - bytes)) return std::nullopt;
  return static_cast<std::int32_t>(*depth - bytes);
}

std::int16_t slot_at(Depth depth) {
  const bool fits =
      depth && *depth > kEntryDepth && *depth % 8 == 0 && std::in_range<std::int16_t>(*depth);
  return static_cast<std::int16_t>(fits ? -*depth : UNWIND_LOST);
}

void save_fp(TracedFrame& frame, Depth depth) {
  if (frame.fp == UNWIND_SAME) frame.fp = slot_at(depth);
}

// `from` is where the new value comes from, if that is the stack.
void change_fp(TracedFrame& frame, Depth from = std::nullopt) {
  frame.fp_depth.reset();
  if (frame.fp == UNWIND_SAME) {
    frame.fp = UNWIND_LOST;
  } else if (frame.fp != UNWIND_LOST && frame.fp == slot_at(from)) {
    frame.fp = UNWIND_SAME;
  }
}

TracedFrame frame_after(TracedFrame frame, const x86_effect& effect) {
  switch (effect.action) {
    case X86_MOVES_SP:
      frame.sp_depth = raised(frame.sp_depth, effect.amount);
      break;
    case X86_SETS_SP:
      frame.sp_depth = raised(frame.fp_depth, effect.amount);
      break;
    case X86_LOSES_SP:
      frame.sp_depth.reset();
      break;
    case X86_SETS_FP:
      change_fp(frame);
      frame.fp_depth = raised(frame.sp_depth, effect.amount);
      break;
    case X86_LOSES_FP:
      change_fp(frame);
      break;
    case X86_PUSHES_FP:
      frame.sp_depth = raised(frame.sp_depth, -8);
      save_fp(frame, frame.sp_depth);
      break;
    case X86_STORES_FP:
      save_fp(frame, raised(frame.sp_depth, effect.amount));
      break;
    case X86_LOADS_FP:
      change_fp(frame, raised(frame.sp_depth, effect.amount));
      break;
    case X86_LEAVES:
      frame.sp_depth = frame.fp_depth;
      [[fallthrough]];
    case X86_POPS_FP:
      change_fp(frame, frame.sp_depth);
      frame.sp_depth = raised(frame.sp_depth, 8);
      break;
    default:
      break;
  }
  return frame;
}

// What holds on both paths. Each field can only become unknown, so tracing ends.
TracedFrame common_part(TracedFrame frame, const TracedFrame& other) {
  if (frame.sp_depth != other.sp_depth) frame.sp_depth.reset();
  if (frame.fp_depth != other.fp_depth) frame.fp_depth.reset();
  if (frame.fp != other.fp) frame.fp = UNWIND_LOST;
  frame.is_root = frame.is_root && other.is_root;
  return frame;
}

bool has_depth(const TracedFrame& frame) { return frame.sp_depth || frame.fp_depth; }

// The ABI marks the outermost frame by clearing rbp, which a new thread does after its clone().
bool starts_thread(std::string_view code, std::size_t at) {
  constexpr std::size_t kReach = 8;
  return code.substr(at).starts_with("\x31\xed") && at >= kReach &&
         code.substr(at - kReach, kReach).find("\x0f\x05") != std::string_view::npos;
}

}  // namespace

FrameInstruction instruction_at(std::string_view code, std::size_t at) {
  std::array<std::uint8_t, X86_READ_AHEAD> bytes{};
  const std::size_t left = code.copy(reinterpret_cast<char*>(bytes.data()), 16, at);
  x86_instruction in{};
  x86_read_opcode(bytes.data(), &in);
  x86_read_operands(bytes.data(), &in);
  if (bytes[0] == 0xcc || (bytes[0] == 0 && bytes[1] == 0)) {
    return {.effect = {X86_TRAPS}, .is_padding = true};
  }
  if (in.size == 0 || in.size > left) return {.effect = {X86_TRAPS}};
  FrameInstruction found{.size = in.size};
  x86_find_effect(bytes.data(), &in, x86_written_registers(&in), &found.effect);
  found.is_padding = in.map == X86_MAP_PLAIN ? in.opcode == 0x90 && in.rex == 0 && in.repeats == 0
                                             : in.map == X86_MAP_0F && in.opcode == 0x1f;
  return found;
}

unwind_rule TracedFrame::rule() const {
  if (is_root) return {.kind = UNWIND_ROOT};
  const bool by_fp = has_frame_record() || !sp_depth;
  const Depth depth = by_fp ? fp_depth : sp_depth;
  if (!depth || *depth < kEntryDepth) return {.kind = UNWIND_UNSUPPORTED};
  return {.offset = *depth,
          .kind = UNWIND_REGISTER,
          .base = static_cast<__u8>(by_fp ? UNWIND_FP : UNWIND_SP),
          .return_register = UNWIND_PC,
          .flags = UNWIND_IS_TRACED,
          .return_address = -8,
          .fp = fp,
          .base_pointer = UNWIND_LOST};
}

FrameTracer::FrameTracer(std::string_view code, Extent extent)
    : code_(code),
      extent_(extent),
      nodes_(code.size()),
      steps_left_(kStepsForEachByte * code.size()) {}

bool FrameTracer::trace_entry(std::size_t at, bool is_certain) {
  if (!trace_piece(at, {}, is_certain)) return false;
  if (extent_ == Extent::unknown) switch_frame_ = call_frame_ = std::nullopt;
  note_frames();
  return true;
}

bool FrameTracer::trace_continuation(std::size_t at) {
  for (const std::optional<TracedFrame>& frame : {switch_frame_, call_frame_}) {
    if (!frame || !trace_piece(at, *frame, false)) continue;
    note_frames();
    return true;
  }
  return false;
}

// A jump by register that leaves a frame standing is a switch. Calls have the frame in which
// exceptions land, once their arguments are taken off.
void FrameTracer::note_frames() {
  for (const std::size_t at : attempt_.reached) {
    const TracedFrame& frame = nodes_[at].frame;
    if (frame.is_root || !has_depth(frame) || frame.sp_depth == kEntryDepth) continue;
    const std::uint32_t action = instruction_at(code_, at).effect.action;
    if (action == X86_JUMPS_BY_REGISTER) switch_frame_ = frame;
    if (action == X86_CALLS && (!call_frame_ || frame.sp_depth < call_frame_->sp_depth)) {
      call_frame_ = frame;
    }
  }
}

bool FrameTracer::trace_piece(std::size_t at, const TracedFrame& frame, bool is_certain) {
  for (final_calls_.clear(); final_calls_.size() <= kMostFinalCalls;) {
    attempt(at, frame);
    // Alignment tells an entry from the inside of a frame only if the two differ in it.
    const bool alignment_tells =
        !attempt_.starts_in_frame ||
        (final_calls_.empty() && frame.sp_depth.value_or(1) % kCallAlignment == 0);
    const bool is_aligned = attempt_.has_aligned_call && !attempt_.has_unaligned_call;
    if (!attempt_.refuted_after &&
        (is_certain || attempt_.is_proved || (alignment_tells && is_aligned))) {
      ++piece_;
      return true;
    }
    for (const std::size_t reached : attempt_.reached) nodes_[reached] = {};
    const std::uint32_t blamed = attempt_.refuted_after.value_or(kNoCall);
    if (blamed == kNoCall) break;
    final_calls_.push_back(blamed);
  }
  return false;
}

void FrameTracer::attempt(std::size_t at, const TracedFrame& frame) {
  attempt_ = {.starts_in_frame = frame != TracedFrame{}};
  reach({at, frame}, false);
  for (std::size_t next_call = 0; !attempt_.refuted_after;) {
    if (steps_left_ == 0) {
      attempt_.refuted_after = kNoCall;
    } else if (!attempt_.pending.empty()) {
      --steps_left_;
      const std::size_t next = attempt_.pending.back();
      attempt_.pending.pop_back();
      follow(next);
    } else if (next_call < attempt_.after_calls.size()) {
      reach(attempt_.after_calls[next_call++], true);
    } else {
      break;
    }
  }
}

void FrameTracer::reach(const Step& step, bool follows_call) {
  if (step.at >= nodes_.size()) return;
  Node& node = nodes_[step.at];
  if (node.piece == 0) {
    node = {step.frame, piece_, step.last_call};
    attempt_.reached.push_back(step.at);
    attempt_.pending.push_back(step.at);
    return;
  }
  if (!has_depth(node.frame) && !node.frame.is_root) return;
  const TracedFrame merged = common_part(node.frame, step.frame);
  const bool is_own = node.piece == piece_;
  if (merged == node.frame) {
    attempt_.is_proved = attempt_.is_proved || (!is_own && !follows_call);
  } else if (follows_call && (!is_own || !has_depth(merged))) {
    return;  // the call does not return
  } else if (!is_own) {
    attempt_.refuted_after = step.last_call;
  } else if (!has_depth(merged) && node.last_call != step.last_call) {
    attempt_.refuted_after = node.last_call != kNoCall ? node.last_call : step.last_call;
  } else {
    node.frame = merged;
    attempt_.pending.push_back(step.at);
  }
}

void FrameTracer::follow(std::size_t at) {
  const Node node = nodes_[at];
  const FrameInstruction instruction = instruction_at(code_, at);
  const std::uint32_t action = instruction.effect.action;
  Step next{at + instruction.size, frame_after(node.frame, instruction.effect), node.last_call};
  if (node.frame == TracedFrame{} && starts_thread(code_, at)) {
    next.frame = {.sp_depth = std::nullopt, .fp = UNWIND_LOST, .is_root = true};
  }
  const bool is_balanced = next.frame.sp_depth == kEntryDepth;
  if (next.frame.sp_depth.value_or(kEntryDepth) < kEntryDepth) {
    attempt_.refuted_after = node.last_call;
  } else if (action == X86_RETURNS) {
    attempt_.is_proved = attempt_.is_proved || is_balanced;
    // A function that switches stacks, and has made no call, is neither proved nor refuted.
    if (!is_balanced && (next.frame.sp_depth || node.last_call != kNoCall)) {
      attempt_.refuted_after = node.last_call;
    }
  } else if (action == X86_CALLS) {
    follow_call(at, next);
  } else if (action == X86_JUMPS || action == X86_MAY_JUMP || action == X86_JUMPS_BY_REGISTER) {
    if (action == X86_MAY_JUMP) reach(next, false);
    // A tail call that has taken the guessed frame down exactly.
    attempt_.is_proved = attempt_.is_proved || (attempt_.starts_in_frame && is_balanced);
    next.at += instruction.effect.amount;
    if (action != X86_JUMPS_BY_REGISTER) reach(next, false);
  } else if (action != X86_TRAPS) {
    reach(next, false);
  }
}

void FrameTracer::follow_call(std::size_t at, Step next) {
  const Depth depth = next.frame.sp_depth;
  // A compiler may leave the stack unaligned for a callee that it knows, but not after it has
  // aligned it. So this code belongs to the next function.
  if (depth && *depth % kCallAlignment != 0) {
    attempt_.has_unaligned_call = true;
    if (next.last_call != kNoCall) attempt_.refuted_after = next.last_call;
  } else {
    attempt_.has_aligned_call = attempt_.has_aligned_call || depth;
    next.last_call = static_cast<std::uint32_t>(at);
  }
  const bool may_end_function = extent_ == Extent::unknown && next.at < code_.size() &&
                                instruction_at(code_, next.at).is_padding;
  if (!may_end_function && std::ranges::count(final_calls_, at) == 0) {
    attempt_.after_calls.push_back(next);
  }
}

std::size_t end_of_block(const FrameTracer& tracer, std::string_view code, std::size_t at) {
  for (bool goes_on = true; goes_on && at < code.size() && tracer.frame_at(at) == nullptr;) {
    const FrameInstruction instruction = instruction_at(code, at);
    goes_on = instruction.goes_on();
    at += instruction.size;
  }
  return at;
}

}  // namespace kheat::user
