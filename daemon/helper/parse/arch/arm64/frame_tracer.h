#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "bpf/unwind/table_format.h"

namespace kheat::user {

inline constexpr std::size_t kInstructionBytes = 4;

inline std::uint32_t instruction_at(std::string_view code, std::size_t index) {
  std::uint32_t instruction = 0;
  std::memcpy(&instruction, code.data() + index * kInstructionBytes, sizeof instruction);
  return instruction;
}

// What is known of a function's frame before one of its instructions. The default is its entry.
struct TracedFrame {
  // How far below the CFA these registers point.
  std::optional<std::int32_t> sp_depth = 0;
  std::optional<std::int32_t> fp_depth;
  // Where the caller's x29 and the return address are, as in struct unwind_rule.
  std::int16_t fp = UNWIND_SAME;
  std::int16_t lr = UNWIND_SAME;

  static TracedFrame of_rule(const unwind_rule& rule);
  unwind_rule rule() const;
  bool operator==(const TracedFrame&) const = default;
};

// Works out an arm64 function's frame at each instruction, by following its branches. It never
// reads data among the code, since no branch leads there. Where paths disagree, it knows nothing.
// Linear in the size of the function.
class FrameTracer {
 public:
  // Traces from the first instruction. `code` must outlive the tracer.
  explicit FrameTracer(std::string_view code);

  std::size_t instructions() const { return frames_.size(); }
  // Nothing if no path has reached the instruction.
  const std::optional<TracedFrame>& frame_at(std::size_t index) const { return frames_[index]; }

  // Traces from an instruction that only a jump table or an exception leads to.
  void trace_from(std::size_t index, const TracedFrame& frame);

  // The frame at the function's jumps by register, if it has some and they agree.
  std::optional<TracedFrame> frame_at_jump_tables() const;
  // Whether every return leaves the stack as it was found. If not, the code is no whole function.
  bool is_balanced() const;

 private:
  void reach(std::size_t index, const TracedFrame& frame);

  std::string_view code_;
  std::vector<std::optional<TracedFrame>> frames_;
  std::vector<std::size_t> pending_;
};

}  // namespace kheat::user
