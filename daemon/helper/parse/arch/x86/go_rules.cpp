// Go's runtime changes stacks in a few functions of assembly, for which its table has no frame
// sizes. Their code differs between versions, so the numbers that do are read from it.

#include <utility>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/arch/x86/frame_tracer.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

namespace kheat::user {
namespace {

// The number that follows these bytes, within the few instructions after a call.
template <typename Number>
std::optional<Number> number_after(std::string_view code, std::string_view bytes) {
  constexpr std::size_t kReach = 32;
  const std::size_t at = code.substr(0, kReach).find(bytes);
  if (at == std::string_view::npos) return std::nullopt;
  return ByteReader(code, at + bytes.size()).read<Number>();
}

// `after` is the code after the call. `own` is the rule that held on the function's own stack.
unwind_rule rule_at_switched_call(std::string_view function, std::string_view after,
                                  const unwind_rule& own) {
  // The scheduler runs on behalf of no goroutine.
  if (function == "runtime.mcall") return rule_of_kind(UNWIND_ROOT);
  if (function == "runtime.cgocallback") return switched_go_rule(own, UNWIND_GO_CALLBACK, 0);
  if (function == "runtime.systemstack") {  // mov m_curg(%rbx), %rax
    return switched_go_rule(own, UNWIND_GO_SYSTEM_STACK,
                            number_after<std::int32_t>(after, "\x48\x8b\x83"));
  }
  if (function != "runtime.asmcgocall") return rule_of_kind(UNWIND_UNSUPPORTED);
  // mov g(%rsp), %rdi
  return switched_go_rule(own, UNWIND_GO_C_CALL,
                          number_after<std::int8_t>(after, "\x48\x8b\x7c\x24"));
}

}  // namespace

void refine_go_rows(std::string_view function, std::string_view code,
                    std::vector<UnwindRow>& rows) {
  const std::vector<UnwindRow> sized = std::exchange(rows, {});
  if (sized.empty()) return;
  const std::uint64_t start = sized.front().address;
  std::size_t row = 0;
  bool has_switched = false;
  unwind_rule first_call = rule_of_kind(UNWIND_UNSUPPORTED);
  std::size_t calls = 0;
  for (std::size_t at = 0; at < code.size();) {
    while (row + 1 < sized.size() && sized[row + 1].address <= start + at) ++row;
    const FrameInstruction instruction = instruction_at(code, at);
    const bool is_call = instruction.effect.action == X86_CALLS;
    unwind_rule rule = sized[row].rule;
    if (has_switched && go_calls_vdso(function) && rule.fp != UNWIND_SAME) {
      rule = switched_go_rule(rule, UNWIND_GO_FRAME_RECORD, -rule.fp - rule.offset);
    } else if (has_switched && is_call && calls++ == 0) {
      rule = first_call = rule_at_switched_call(function, code.substr(at + instruction.size), rule);
    } else if (has_switched) {
      // asmcgocall has a second call, for when it is on the system stack already.
      const bool is_alike = is_call && first_call.kind == UNWIND_GO_C_CALL;
      rule = is_alike ? first_call : rule_of_kind(UNWIND_UNSUPPORTED);
    }
    rows.push_back({start + at, rule});
    // Go's assembler counts pushes and its own prologue, and no other change.
    const bool is_counted =
        row + 1 < sized.size() && sized[row + 1].address == start + at + instruction.size;
    const std::uint32_t action = instruction.effect.action;
    has_switched = has_switched || action == X86_LOSES_SP || action == X86_SETS_SP ||
                   action == X86_LEAVES || (action == X86_MOVES_SP && !is_counted);
    at += instruction.size;
  }
}

}  // namespace kheat::user
