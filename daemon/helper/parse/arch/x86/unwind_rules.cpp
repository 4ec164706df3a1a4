#include <dwarf.h>

#include <algorithm>

#include "daemon/helper/parse/arch/x86/frame_tracer.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

namespace kheat::user {
namespace {

// How far into a function a compiler may put its prologue.
constexpr std::uint64_t kPrologueReach = 64;
// Of `mov %rsp, %rbp`.
constexpr std::size_t kFrameSetupSize = 3;

// Where `mov %rsp, %rbp` follows a `push %rbp`, in either encoding.
std::size_t find_frame_setup(std::string_view code) {
  const std::size_t push = code.find('\x55');
  const std::size_t usual = code.find("\x48\x89\xe5", push);
  return std::min(usual, code.substr(0, usual).find("\x48\x8b\xec", push));
}

// The usual rule: the return address lies just below `base` + `offset`.
unwind_rule rule_from_register(std::uint8_t base, std::int32_t offset, std::int16_t rbp) {
  return {.offset = offset,
          .kind = UNWIND_REGISTER,
          .base = base,
          .return_register = UNWIND_PC,
          .return_address = -8,
          .fp = rbp};
}

// False if the code does not behave as a function does.
bool append_traced_rows(const CodeSymbol& function, std::string_view code,
                        std::vector<UnwindRow>& rows) {
  if (code.empty() || code.size() > kLargestTracedFunction) return false;
  FrameTracer tracer(code, FrameTracer::Extent::one_function);
  // A cold part runs in the frame of the function that jumps to it.
  const bool is_entry = !function.is_label && function.name.find(".cold") == std::string_view::npos;
  if (!tracer.trace_entry(0, is_entry)) return false;
  for (std::size_t at = 0; at < code.size();) {
    const FrameInstruction instruction = instruction_at(code, at);
    if (tracer.frame_at(at) == nullptr && instruction.is_padding) {
      at += instruction.size;
    } else if (tracer.frame_at(at) != nullptr || tracer.trace_continuation(at) ||
               tracer.trace_entry(at, false)) {
      rows.push_back({function.start + at, tracer.frame_at(at)->rule()});
      at += instruction.size;
    } else {
      const unwind_kind kind = tracer.keeps_frame_pointer() ? UNWIND_NONE : UNWIND_UNSUPPORTED;
      rows.push_back({function.start + at, rule_of_kind(kind)});
      at = end_of_block(tracer, code, at);
    }
  }
  return true;
}

}  // namespace

// Compilers describe every instruction, and a frame pointer gives the caller's stack pointer.
void refine_rows(std::string_view /*code*/, std::vector<UnwindRow>& /*rows*/) {}

void append_guessed_rows(const CodeSymbol& function, std::string_view code,
                         std::vector<UnwindRow>& rows) {
  const std::uint64_t start = function.start;
  // mov $15, %rax; syscall
  if (code.starts_with(std::string_view("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9))) {
    rows.push_back({start, rule_of_kind(UNWIND_SIGNAL)});
    return;
  }
  if (!function.is_stub && append_traced_rows(function, code, rows)) return;
  rows.push_back({start, rule_from_register(UNWIND_SP, 8, UNWIND_SAME)});
  if (function.is_stub) {
    // A lazy stub goes on to push its number.
    if (code.starts_with("\xff\x25")) rows.push_back({start + 7, rule_of_kind(UNWIND_UNSUPPORTED)});
    return;
  }
  const std::string_view head = code.substr(0, kPrologueReach);
  const std::size_t first = head.starts_with("\xf3\x0f\x1e\xfa") ? 4 : 0;
  const std::size_t move = find_frame_setup(head);
  if (move == first + 1 && head[first] == '\x55') {
    rows.push_back({start + move, rule_from_register(UNWIND_SP, 16, -16)});
  } else {
    rows.push_back({start + first + 1, rule_of_kind(UNWIND_UNSUPPORTED)});
  }
  if (move != std::string_view::npos) {
    rows.push_back({start + move + kFrameSetupSize, rule_of_kind(UNWIND_NONE)});
  }
}

// The frame pointer counts from the first place that sets it.
void append_plain_rows(std::uint64_t start, std::string_view code, std::vector<UnwindRow>& rows) {
  rows.push_back({start, rule_of_kind(UNWIND_UNSUPPORTED)});
  const std::size_t move = find_frame_setup(code);
  if (move == std::string_view::npos) return;
  rows.push_back({start + move + kFrameSetupSize, rule_of_kind(UNWIND_NONE)});
}

// The size leaves out the return address. A function that has a frame saves rbp at the top of it.
unwind_rule rule_of_go_frame(std::string_view /*function*/, std::uint32_t size) {
  return rule_from_register(UNWIND_SP, static_cast<std::int32_t>(size + 8),
                            size == 0 ? UNWIND_SAME : -16);
}

// The whole expression is rsp + 8 + (((rip & 15) >= N) << 3), where N is a literal.
std::optional<std::int64_t> addend_of_plt_expression(std::string_view operations) {
  using namespace std::string_view_literals;
  if (operations.size() != 9 || !operations.starts_with("\x80\x00\x3f\x1a"sv) ||
      !operations.ends_with("\x2a\x33\x24\x22")) {
    return std::nullopt;
  }
  return static_cast<std::uint8_t>(operations[4]) - DW_OP_lit0;
}

}  // namespace kheat::user
