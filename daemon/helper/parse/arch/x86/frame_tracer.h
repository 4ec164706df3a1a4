#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "bpf/arch/x86/frame_code.h"
#include "bpf/unwind/table_format.h"

namespace kheat::user {

// Tracing takes 40 bytes for each byte of code.
inline constexpr std::size_t kLargestTracedFunction = 1U << 20U;

struct FrameInstruction {
  std::size_t size = 1;
  x86_effect effect{};
  bool is_padding = false;

  bool goes_on() const {
    return effect.action != X86_RETURNS && effect.action != X86_JUMPS &&
           effect.action != X86_JUMPS_BY_REGISTER && effect.action != X86_TRAPS;
  }
};

// Bytes that are no instruction read as a trap of one byte.
FrameInstruction instruction_at(std::string_view code, std::size_t at);

// What is known of a function's frame before one of its instructions. The default is its entry.
struct TracedFrame {
  // How far below the CFA these registers point.
  std::optional<std::int32_t> sp_depth = 8;
  std::optional<std::int32_t> fp_depth;
  std::int16_t fp = UNWIND_SAME;  // where the caller's rbp is, as in struct unwind_rule
  bool is_root = false;           // a new thread runs here

  bool has_frame_record() const { return fp_depth == -fp; }
  unwind_rule rule() const;
  bool operator==(const TracedFrame&) const = default;
};

// Works out the frame at each instruction of x86-64 code, by following its branches.
//
// Two things cannot be read off the code: whether a call returns, and the frame of code that no
// branch leads to, such as a case of a switch or a function that is called through a pointer. So
// the code is traced in pieces, each under a guess. A piece is refuted if it returns with the stack
// out of balance. It is proved if it returns in balance, joins a known piece with the same frame,
// or makes its calls with the stack aligned as the ABI demands. A refuted piece is traced again as
// if its last sound call never returned.
//
// The work is bounded by a multiple of the size of the code. Past that, no piece is accepted.
class FrameTracer {
 public:
  enum class Extent : std::uint8_t { one_function, unknown };

  // `code` must outlive the tracer.
  FrameTracer(std::string_view code, Extent extent);

  // Traces a function from its entry. Unless that is certain to be one, it needs proof.
  bool trace_entry(std::size_t at, bool is_certain);
  // Traces code that goes on with the frame of the function that was entered last.
  bool trace_continuation(std::size_t at);

  // Null if no accepted piece has an instruction there.
  const TracedFrame* frame_at(std::size_t at) const {
    return nodes_[at].piece != 0 ? &nodes_[at].frame : nullptr;
  }
  // Whether the function that was entered last makes its calls with a frame record.
  bool keeps_frame_pointer() const { return call_frame_ && call_frame_->has_frame_record(); }

 private:
  static constexpr std::uint32_t kNoCall = ~0U;

  struct Node {
    TracedFrame frame;
    std::uint32_t piece = 0;
    std::uint32_t last_call = kNoCall;  // the last aligned one on the way here
  };

  struct Step {
    std::size_t at = 0;
    TracedFrame frame;
    std::uint32_t last_call = kNoCall;
  };

  struct Attempt {
    std::vector<std::size_t> reached;
    std::vector<std::size_t> pending;
    std::vector<Step> after_calls;  // these wait, since a branch is better evidence than a call
    bool starts_in_frame = false;
    bool is_proved = false;
    bool has_aligned_call = false;
    bool has_unaligned_call = false;
    std::optional<std::uint32_t> refuted_after;  // a call to blame, or kNoCall
  };

  bool trace_piece(std::size_t at, const TracedFrame& frame, bool is_certain);
  void attempt(std::size_t at, const TracedFrame& frame);
  void reach(const Step& step, bool follows_call);
  void follow(std::size_t at);
  void follow_call(std::size_t at, Step next);
  void note_frames();

  std::string_view code_;
  Extent extent_;
  std::vector<Node> nodes_;
  std::size_t steps_left_;
  std::uint32_t piece_ = 1;
  Attempt attempt_;
  std::vector<std::uint32_t> final_calls_;  // those of this piece that are taken not to return
  std::optional<TracedFrame> switch_frame_, call_frame_;
};

// The end of the run of instructions that starts here: just past the first that does not go on, or
// at the first that has been traced.
std::size_t end_of_block(const FrameTracer& tracer, std::string_view code, std::size_t at);

}  // namespace kheat::user
