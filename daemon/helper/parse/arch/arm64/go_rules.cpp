// Go's runtime changes stacks in a few functions of assembly, for which its table has no frame
// sizes. Their code differs between versions, so the numbers that do are read from it.

#include <utility>

#include "bpf/arch/arm64/frame_code.h"
#include "daemon/helper/parse/arch/arm64/frame_tracer.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

namespace kheat::user {
namespace {

// Go keeps a function's frame record this far below its stack pointer.
constexpr std::int32_t kRecordBelowSp = 8;

// The constant of the first `ldr` to this register from that base.
std::optional<std::int32_t> offset_of_load(std::string_view code, std::uint32_t to,
                                           std::uint32_t base) {
  for (std::size_t at = 0; at < code.size() / kInstructionBytes; ++at) {
    const std::uint32_t instruction = instruction_at(code, at);
    if ((instruction & 0xffc003ff) != (0xf9400000 | base << 5U | to)) continue;
    return static_cast<std::int32_t>(a64_field(instruction, 10, 12) * 8);
  }
  return std::nullopt;
}

}  // namespace

void refine_go_rows(std::string_view function, std::string_view code,
                    std::vector<UnwindRow>& rows) {
  const std::vector<UnwindRow> sized = std::exchange(rows, {});
  if (sized.empty()) return;
  const std::uint64_t start = sized.front().address;
  // It saves the return address where C does, and not at the bottom of its frame.
  if (function == "crosscall2") return append_guessed_rows({.start = start}, code, rows);
  std::size_t row = 0;
  bool has_switched = false;
  std::size_t calls = 0;
  for (std::size_t at = 0; at < code.size() / kInstructionBytes; ++at) {
    const std::uint64_t address = start + at * kInstructionBytes;
    while (row + 1 < sized.size() && sized[row + 1].address <= address) ++row;
    const std::uint32_t instruction = instruction_at(code, at);
    unwind_rule rule = sized[row].rule;
    if (has_switched && go_calls_vdso(function) && rule.offset != 0) {
      rule = switched_go_rule(rule, UNWIND_GO_FRAME_RECORD, kRecordBelowSp);
    } else if (has_switched && (instruction & 0xfffffc1f) == 0xd63f0000) {  // blr
      const std::string_view after = code.substr(at * kInstructionBytes);
      const bool is_first = calls++ == 0;
      if (function == "runtime.asmcgocall") {
        rule = switched_go_rule(rule, UNWIND_GO_C_CALL, 0);
      } else if (function == "runtime.systemstack" && is_first) {
        rule = switched_go_rule(rule, UNWIND_GO_SYSTEM_STACK,
                                offset_of_load(after, UNWIND_GOROUTINE, 3));
      } else if (function == "runtime.cgocallback" && is_first) {
        rule = switched_go_rule(rule, UNWIND_GO_CALLBACK, offset_of_load(after, 4, UNWIND_SP));
      } else {
        rule = rule_of_kind(function == "runtime.mcall" ? UNWIND_ROOT : UNWIND_UNSUPPORTED);
      }
    } else if (has_switched) {
      rule = rule_of_kind(UNWIND_UNSUPPORTED);
    }
    rows.push_back({address, rule});
    const bool is_counted =
        row + 1 < sized.size() && sized[row + 1].address == address + kInstructionBytes;
    has_switched = has_switched || (a64_may_change_sp(instruction) && !is_counted);
  }
}

}  // namespace kheat::user
