#include <algorithm>

#include "bpf/arch/arm64/frame_code.h"
#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/arch/arm64/frame_tracer.h"
#include "daemon/helper/parse/elf/unlisted_functions.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

namespace kheat::user {
namespace {

// Tracing takes 24 bytes for each instruction.
constexpr std::size_t kLargestTracedFunction = 4U << 20U;

// Code that has a symbol, but runs in the frame of the function that jumps to it: a cold part, or
// a linker's patch for an erratum of the Cortex-A53.
bool continues_another_function(std::string_view name) {
  return name.find(".cold") != std::string_view::npos || name.starts_with("e843419") ||
         name.starts_with("__erratum_") || name.starts_with("__CortexA53");
}

void append_if_new(std::uint64_t address, const unwind_rule& rule, std::vector<UnwindRow>& rows) {
  if (rows.empty() || std::memcmp(&rows.back().rule, &rule, sizeof rule) != 0) {
    rows.push_back({address, rule});
  }
}

// Calls `visit(index, instruction, rule, is_last_of_row)` for a function's instructions in order.
template <typename Visit>
void for_each_instruction(std::string_view code, const std::vector<UnwindRow>& rows, Visit visit) {
  const std::uint64_t start = rows.front().address;
  std::size_t row = 0;
  const auto ends_by = [&](std::size_t index) {
    return row + 1 < rows.size() && rows[row + 1].address - start <= index * kInstructionBytes;
  };
  for (std::size_t index = 0; index < code.size() / kInstructionBytes; ++index) {
    while (ends_by(index)) ++row;
    visit(index, instruction_at(code, index), rows[row].rule, ends_by(index + 1));
  }
}

struct EntrySurvey {
  // The rows follow every change of the CFA. Those of LLVM before 15 hold only at calls: they
  // describe a prologue after its end, and no epilogue.
  bool is_exact = true;
  std::optional<std::int64_t> fp_slot;  // where the function points x29, from the CFA
};

EntrySurvey survey_entry(std::string_view code, const std::vector<UnwindRow>& rows) {
  EntrySurvey survey;
  for_each_instruction(
      code, rows, [&](std::size_t, std::uint32_t instruction, const unwind_rule& rule, bool ends) {
        if (rule.kind != UNWIND_REGISTER) return;
        const bool by_sp = rule.base == UNWIND_SP;
        const bool moves_base = by_sp ? a64_may_change_sp(instruction)
                                      : rule.base == UNWIND_FP && a64_loads(instruction, UNWIND_FP);
        if (moves_base && !ends) survey.is_exact = false;
        if (by_sp && a64_adds_constant(instruction, UNWIND_FP, UNWIND_SP)) {
          survey.fp_slot = a64_added_constant(instruction) - rule.offset;
        }
      });
  return survey;
}

// Keeps the rows at calls, and traces the code for the rest.
std::vector<UnwindRow> traced_between_calls(std::string_view code,
                                            const std::vector<UnwindRow>& rows) {
  FrameTracer tracer(code);
  for_each_instruction(code, rows, [&](std::size_t at, auto, const unwind_rule& rule, bool) {
    if (!tracer.frame_at(at)) tracer.trace_from(at, TracedFrame::of_rule(rule));
  });
  std::vector<UnwindRow> traced;
  for_each_instruction(
      code, rows, [&](std::size_t at, std::uint32_t instruction, const unwind_rule& rule, bool) {
        const std::optional<TracedFrame>& frame = tracer.frame_at(at);
        const bool keeps =
            !frame || rule.kind != UNWIND_REGISTER || a64_flow_of(instruction) == A64_CALLS;
        append_if_new(rows.front().address + at * kInstructionBytes, keeps ? rule : frame->rule(),
                      traced);
      });
  return traced;
}

}  // namespace

void refine_rows(std::string_view code, std::vector<UnwindRow>& rows) {
  if (rows.empty()) return;
  const EntrySurvey survey = survey_entry(code, rows);
  // A part that is split off from a function starts inside that one's frame.
  const bool starts_function = TracedFrame::of_rule(rows.front().rule) == TracedFrame{};
  if (!survey.is_exact && starts_function && code.size() <= kLargestTracedFunction) {
    rows = traced_between_calls(code, rows);
  }
  for (UnwindRow& row : rows) {
    unwind_rule& rule = row.rule;
    if (rule.kind == UNWIND_REGISTER && rule.base == UNWIND_SP && rule.flags == 0 && rule.fp < 0 &&
        rule.fp == survey.fp_slot) {
      rule.flags |= UNWIND_HAS_FRAME_RECORD;
    }
  }
}

void append_guessed_rows(const CodeSymbol& function, std::string_view code,
                         std::vector<UnwindRow>& rows) {
  if (ByteReader(code).read<std::uint64_t>() == A64_SIGRETURN) {
    rows.push_back({function.start, rule_of_kind(UNWIND_SIGNAL)});
    return;
  }
  if (continues_another_function(function.name) || code.size() > kLargestTracedFunction) {
    append_plain_rows(function.start, code, rows);
    return;
  }
  FrameTracer tracer(code);
  if (const auto frame = tracer.frame_at_jump_tables()) {
    for (std::size_t at = 0; at < tracer.instructions(); ++at) {
      if (!tracer.frame_at(at)) tracer.trace_from(at, *frame);
    }
  }
  rows.push_back({function.start, rule_of_kind(UNWIND_UNSUPPORTED)});
  if (!tracer.is_balanced()) return;
  for (std::size_t at = 0; at < tracer.instructions(); ++at) {
    const std::optional<TracedFrame>& frame = tracer.frame_at(at);
    append_if_new(function.start + at * kInstructionBytes,
                  frame ? frame->rule() : rule_of_kind(UNWIND_UNSUPPORTED), rows);
  }
}

// The walker tells leaf functions, prologues and epilogues from the code. So the frame pointer is
// ruled out only from where x30 is saved, or a call is made, until x29 is set.
void append_plain_rows(std::uint64_t start, std::string_view code, std::vector<UnwindRow>& rows) {
  const std::size_t first = rows.size();
  rows.push_back({start, rule_of_kind(UNWIND_NONE)});
  for (std::size_t at = 0; at < code.size() / kInstructionBytes; ++at) {
    const std::uint32_t instruction = instruction_at(code, at);
    const std::uint64_t address = start + at * kInstructionBytes;
    if (a64_adds_constant(instruction, UNWIND_FP, UNWIND_SP)) {
      rows.push_back({address, rule_of_kind(UNWIND_NONE)});
    } else if (a64_stores(instruction, UNWIND_LR) && a64_field(instruction, 5, 5) == UNWIND_SP) {
      rows.push_back({address + kInstructionBytes, rule_of_kind(UNWIND_UNSUPPORTED)});
    } else if (rows.size() == first + 1 && a64_flow_of(instruction) == A64_CALLS) {
      rows.back().rule = rule_of_kind(UNWIND_UNSUPPORTED);
    }
  }
}

// A function that has a frame keeps the return address at the bottom of it.
unwind_rule rule_of_go_frame(std::string_view function, std::uint32_t size) {
  // A signal handler fakes the calls of these, and moves the stack pointer to do so.
  for (const std::string_view faked :
       {"runtime.asyncPreempt", "runtime.sigpanic", "runtime.debugCallV2"}) {
    if (function == faked) return rule_of_kind(UNWIND_UNSUPPORTED);
  }
  if (size == 0) return TracedFrame{}.rule();
  return {.offset = static_cast<std::int32_t>(size),
          .kind = UNWIND_REGISTER,
          .base = UNWIND_SP,
          .return_register = UNWIND_PC,
          .flags = UNWIND_SLOTS_NEAR_BASE,
          .return_address = -UNWIND_NEAR_BASE_ORIGIN,
          .fp = UNWIND_LOST,
          .base_pointer = UNWIND_LOST};
}

// Such code is walked by x29, which arm64's compilers keep by default. So it is not searched.
void append_call_targets(std::string_view /*code*/, std::uint64_t /*address*/,
                         std::vector<std::uint64_t>& /*targets*/) {}
void append_traced_functions(std::string_view /*code*/, std::uint64_t /*address*/,
                             bool /*starts_function*/, std::vector<CodeSymbol>& /*functions*/) {}

// A stub leaves the stack alone, so linkers need no expression.
std::optional<std::int64_t> addend_of_plt_expression(std::string_view /*operations*/) {
  return std::nullopt;
}

}  // namespace kheat::user
