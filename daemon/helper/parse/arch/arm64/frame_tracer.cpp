#include "daemon/helper/parse/arch/arm64/frame_tracer.h"

#include <utility>

#include "bpf/arch/arm64/frame_code.h"

namespace kheat::user {
namespace {

using Depth = std::optional<std::int32_t>;

Depth raised(Depth depth, std::int64_t bytes) {
  if (!depth || !std::in_range<std::int32_t>(*depth - bytes)) return std::nullopt;
  return static_cast<std::int32_t>(*depth - bytes);
}

// The constant of a load or store, in bytes. Nothing for the forms that no prologue uses.
std::optional<std::int64_t> constant_of_access(std::uint32_t code) {
  if (a64_is_pair(code)) {
    const std::uint32_t size = a64_field(code, 30, 2);
    const bool is_vector = a64_field(code, 26, 1) != 0;
    if (!is_vector && size == 1) return std::nullopt;
    return a64_signed_field(code, 15, 7) * (4 << (is_vector ? size : size / 2));
  }
  if ((code & 0xff000000) == 0xf9000000) return std::int64_t{a64_field(code, 10, 12)} * 8;
  if ((code & 0x3b200000) == 0x38000000) return a64_signed_field(code, 12, 9);
  return std::nullopt;
}

// Where in the frame the instruction loads or stores this register. UNWIND_LOST if outside it.
std::int16_t slot_of_access(const TracedFrame& frame, std::uint32_t code, std::uint32_t number) {
  const std::uint32_t base = a64_field(code, 5, 5);
  const Depth depth = base == UNWIND_SP ? frame.sp_depth : frame.fp_depth;
  if ((base != UNWIND_SP && base != UNWIND_FP) || !depth) return UNWIND_LOST;
  const bool adds_afterwards =
      a64_writes_back(code) && a64_field(code, a64_is_pair(code) ? 24 : 11, 1) == 0;
  const std::int64_t slot = (adds_afterwards ? 0 : constant_of_access(code).value_or(0)) - *depth +
                            (a64_field(code, 0, 5) == number ? 0 : 8);
  const bool fits = slot < 0 && slot % 8 == 0 && std::in_range<std::int16_t>(slot);
  return static_cast<std::int16_t>(fits ? slot : UNWIND_LOST);
}

// Where the caller's value of a register is after the instruction.
std::int16_t place_after(const TracedFrame& frame, std::uint32_t code, std::uint32_t number,
                         std::int16_t place) {
  if (place == UNWIND_LOST) return place;
  if (a64_transfers(code, number)) {
    const std::int16_t slot = slot_of_access(frame, code, number);
    if (a64_loads(code, number) && slot == place) return UNWIND_SAME;
    if (a64_stores(code, number) && place == UNWIND_SAME && slot != UNWIND_LOST) return slot;
  }
  const bool changes =
      a64_may_change(code, number) || (number == UNWIND_LR && a64_flow_of(code) == A64_CALLS);
  return changes && place == UNWIND_SAME ? std::int16_t{UNWIND_LOST} : place;
}

Depth sp_depth_after(const TracedFrame& frame, std::uint32_t code) {
  if (!a64_may_change_sp(code)) return frame.sp_depth;
  if (a64_adds_constant(code, UNWIND_SP, UNWIND_SP)) {
    return raised(frame.sp_depth, a64_added_constant(code));
  }
  if (a64_adds_constant(code, UNWIND_SP, UNWIND_FP)) {
    return raised(frame.fp_depth, a64_added_constant(code));
  }
  const auto constant = a64_writes_back(code) ? constant_of_access(code) : std::nullopt;
  return constant ? raised(frame.sp_depth, *constant) : std::nullopt;
}

TracedFrame frame_after(const TracedFrame& frame, std::uint32_t code) {
  TracedFrame next{sp_depth_after(frame, code), frame.fp_depth,
                   place_after(frame, code, UNWIND_FP, frame.fp),
                   place_after(frame, code, UNWIND_LR, frame.lr)};
  if (a64_adds_constant(code, UNWIND_FP, UNWIND_SP)) {
    next.fp_depth = raised(frame.sp_depth, a64_added_constant(code));
  } else if (a64_may_change(code, UNWIND_FP)) {
    next.fp_depth.reset();
  }
  return next;
}

// What holds on both paths. Each field can only become unknown, so tracing ends.
TracedFrame common_part(TracedFrame frame, const TracedFrame& other) {
  if (frame.sp_depth != other.sp_depth) frame.sp_depth.reset();
  if (frame.fp_depth != other.fp_depth) frame.fp_depth.reset();
  if (frame.fp != other.fp) frame.fp = UNWIND_LOST;
  if (frame.lr != other.lr) frame.lr = UNWIND_LOST;
  return frame;
}

}  // namespace

TracedFrame TracedFrame::of_rule(const unwind_rule& rule) {
  TracedFrame frame{.sp_depth = std::nullopt, .fp = rule.fp, .lr = UNWIND_LOST};
  if (rule.kind != UNWIND_REGISTER || (rule.flags & UNWIND_SLOTS_NEAR_BASE) != 0) return frame;
  if (rule.base == UNWIND_SP) frame.sp_depth = rule.offset;
  if (rule.base == UNWIND_FP) frame.fp_depth = rule.offset;
  if (rule.return_register == UNWIND_LR) frame.lr = UNWIND_SAME;
  if (rule.return_register == UNWIND_PC) frame.lr = rule.return_address;
  return frame;
}

unwind_rule TracedFrame::rule() const {
  const Depth depth = fp_depth ? fp_depth : sp_depth;
  if (!depth || *depth < 0 || lr == UNWIND_LOST) return {.kind = UNWIND_UNSUPPORTED};
  return {.offset = *depth,
          .kind = UNWIND_REGISTER,
          .base = static_cast<__u8>(fp_depth ? UNWIND_FP : UNWIND_SP),
          .return_register = static_cast<__u8>(lr == UNWIND_SAME ? UNWIND_LR : UNWIND_PC),
          .return_address = lr,
          .fp = fp,
          .base_pointer = UNWIND_LOST};
}

FrameTracer::FrameTracer(std::string_view code)
    : code_(code), frames_(code.size() / kInstructionBytes) {
  trace_from(0, {});
}

void FrameTracer::reach(std::size_t index, const TracedFrame& frame) {
  if (index >= frames_.size()) return;
  std::optional<TracedFrame>& known = frames_[index];
  const TracedFrame merged = known ? common_part(*known, frame) : frame;
  if (known == merged) return;
  known = merged;
  pending_.push_back(index);
}

void FrameTracer::trace_from(std::size_t index, const TracedFrame& frame) {
  for (reach(index, frame); !pending_.empty();) {
    const std::size_t at = pending_.back();
    pending_.pop_back();
    const std::uint32_t code = instruction_at(code_, at);
    const TracedFrame next = frame_after(frames_[at].value_or(frame), code);
    const a64_flow flow = a64_flow_of(code);
    if (flow == A64_JUMPS || flow == A64_MAY_JUMP) reach(at + a64_jump_distance(code) / 4, next);
    if (flow == A64_GOES_ON || flow == A64_CALLS || flow == A64_MAY_JUMP) reach(at + 1, next);
  }
}

std::optional<TracedFrame> FrameTracer::frame_at_jump_tables() const {
  std::optional<TracedFrame> found;
  for (std::size_t at = 0; at < frames_.size(); ++at) {
    if (!frames_[at] || a64_flow_of(instruction_at(code_, at)) != A64_JUMPS_BY_REGISTER) continue;
    if (found && found != frames_[at]) return std::nullopt;
    found = frames_[at];
  }
  return found;
}

bool FrameTracer::is_balanced() const {
  for (std::size_t at = 0; at < frames_.size(); ++at) {
    const std::optional<TracedFrame>& frame = frames_[at];
    if (frame && a64_flow_of(instruction_at(code_, at)) == A64_RETURNS &&
        frame->sp_depth.value_or(0) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace kheat::user
