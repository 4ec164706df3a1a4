#include <algorithm>

#include "daemon/helper/parse/arch/x86/frame_tracer.h"
#include "daemon/helper/parse/elf/unlisted_functions.h"

namespace kheat::user {
namespace {

// As nearly every gap between two functions is.
bool is_all_padding(std::string_view code) {
  for (std::size_t at = 0; at < code.size();) {
    const FrameInstruction instruction = instruction_at(code, at);
    if (!instruction.is_padding) return false;
    at += instruction.size;
  }
  return true;
}

}  // namespace

void append_call_targets(std::string_view code, std::uint64_t address,
                         std::vector<std::uint64_t>& targets) {
  for (std::size_t at = 0; at < code.size();) {
    const FrameInstruction instruction = instruction_at(code, at);
    at += instruction.size;
    if (instruction.effect.action == X86_CALLS && instruction.effect.amount != 0) {
      targets.push_back(address + at + instruction.effect.amount);
    }
  }
}

// A function is a run of traced instructions, with the padding between them. Code that cannot be
// traced ends it. So does code that only a jump leads to and that has no frame, if it lies beyond
// every conditional branch: it may be another function, to which this one made a tail call.
void append_traced_functions(std::string_view code, std::uint64_t address, bool starts_function,
                             std::vector<CodeSymbol>& functions) {
  if (code.size() > kLargestTracedFunction || is_all_padding(code)) return;
  FrameTracer tracer(code, FrameTracer::Extent::unknown);
  bool is_in_function = false;
  bool falls_through = false;
  std::size_t branches_reach = 0;
  for (std::size_t at = 0; at < code.size();) {
    const FrameInstruction instruction = instruction_at(code, at);
    const bool is_certain = at == 0 && starts_function;
    if (tracer.frame_at(at) == nullptr) {
      falls_through = false;
      if (instruction.is_padding && !is_certain) {
        at += instruction.size;
        continue;
      }
      if (!(is_in_function && tracer.trace_continuation(at)) &&
          !tracer.trace_entry(at, is_certain)) {
        at = end_of_block(tracer, code, at);
        is_in_function = false;
        continue;
      }
    }
    if (!falls_through && *tracer.frame_at(at) == TracedFrame{} &&
        (!is_in_function || at > branches_reach)) {
      functions.push_back({.start = address + at});
      is_in_function = true;
      branches_reach = 0;
    }
    at += instruction.size;
    falls_through = instruction.goes_on();
    if (is_in_function) functions.back().size = address + at - functions.back().start;
    const std::size_t target = at + instruction.effect.amount;
    if (instruction.effect.action == X86_MAY_JUMP && target < code.size()) {
      branches_reach = std::max(branches_reach, target);
    }
  }
}

}  // namespace kheat::user
