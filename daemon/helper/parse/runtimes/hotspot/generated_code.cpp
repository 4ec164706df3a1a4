#include <vector>

#include "daemon/helper/parse/runtimes/hotspot/vm_state.h"

namespace kheat::user {
namespace {

using namespace std::string_view_literals;

// pop %rax; lea -8(%rsp,%rcx,8), %r14
constexpr auto kPopsReturnAddress = "\x58\x4c\x8d\x74\xcc\xf8"sv;
// push %rax; push %rbp; mov %rsp, %rbp
constexpr auto kLinksInterpretedFrame = "\x50\x55\x48\x8b\xec"sv;
// push %rbp; mov %rsp, %rbp
constexpr auto kLinksCallStubFrame = "\x55\x48\x8b\xec"sv;
// pop %rbp; ret
constexpr auto kLeavesCallStub = "\x5d\xc3"sv;
// The call stub lies within this distance of its call.
constexpr std::size_t kCallStubReach = 256;
constexpr std::size_t kMostCodelets = 1024;

struct Codelet {
  std::string description;
  hotspot_range code{};
};

std::vector<Codelet> interpreter_codelets(const VmTables& tables, const ProcessMemory& memory) {
  const std::uint64_t queue = memory.word(tables.address({"AbstractInterpreter::_code"}));
  const std::uint64_t start = memory.word(queue + tables.offset({"StubQueue::_stub_buffer"}));
  const auto bytes = memory.read<std::uint32_t>(queue + tables.offset({"StubQueue::_queue_end"}));
  const std::uint16_t size_at = tables.offset({"InterpreterCodelet::_size"});
  const std::uint16_t description_at = tables.offset({"InterpreterCodelet::_description"});
  std::vector<Codelet> codelets;
  for (std::uint64_t at = start; at - start < bytes; at = codelets.back().code.end) {
    expect_in_memory(codelets.size() < kMostCodelets, "the interpreter has no end");
    codelets.push_back({memory.text(memory.word(at + description_at), 256),
                        {at, at + memory.read<std::uint32_t>(at + size_at)}});
  }
  // This one is generated last.
  expect_in_memory(
      !codelets.empty() && codelets.back().description == "deoptimization entry points",
      "the interpreter is not complete");
  return codelets;
}

// From the first to the last codelet whose description has these words.
hotspot_range span_of_codelets(const std::vector<Codelet>& codelets, std::string_view words) {
  hotspot_range span{};
  for (const Codelet& codelet : codelets) {
    if (codelet.description.find(words) == std::string::npos) continue;
    span = {span.start != 0 ? span.start : codelet.code.start, codelet.code.end};
  }
  if (span.start == 0) throw UnknownVm("its interpreter has no " + std::string(words));
  return span;
}

hotspot_entry interpreter_entry(const std::vector<Codelet>& codelets, std::string_view kind,
                                const ProcessMemory& memory) {
  const hotspot_range range = span_of_codelets(codelets, "(kind = " + std::string(kind) + ")");
  const std::string code = memory.bytes(range.start, range.end - range.start);
  const std::size_t pop = code.find(kPopsReturnAddress);
  const std::size_t link = code.find(kLinksInterpretedFrame, pop);
  if (link == std::string::npos) throw UnknownVm("its interpreter builds frames in another way");
  return {range.start + pop + 1, range.start + link + kLinksInterpretedFrame.size(), range.end};
}

hotspot_range call_stub_around(std::uint64_t return_address, const ProcessMemory& memory) {
  const std::uint64_t start = return_address - kCallStubReach;
  const std::string code = memory.bytes(start, 2 * kCallStubReach);
  const std::size_t link = code.rfind(kLinksCallStubFrame, kCallStubReach);
  const std::size_t leave = code.find(kLeavesCallStub, kCallStubReach);
  if (link == std::string::npos || leave == std::string::npos) {
    throw UnknownVm("it calls Java code in another way");
  }
  return {start + link + kLinksCallStubFrame.size(), start + leave + 1};
}

}  // namespace

void survey_generated_code(const VmTables& tables, const ProcessMemory& memory,
                           hotspot_layout& layout) {
  const std::vector<Codelet> codelets = interpreter_codelets(tables, memory);
  layout.interpreter = {codelets.front().code.start, codelets.back().code.end};
  layout.returns = span_of_codelets(codelets, "return entry points");
  layout.deoptimised_returns = codelets.back().code;
  layout.method_entries = span_of_codelets(codelets, "method entry point");
  hotspot_entry* entry = layout.entries;
  for (const char* kind :
       {"zerolocals", "zerolocals_synchronized", "native", "native_synchronized"}) {
    *entry++ = interpreter_entry(codelets, kind, memory);
  }
  layout.call_stub = call_stub_around(
      memory.word(tables.address({"StubRoutines::_call_stub_return_address"})), memory);
}

}  // namespace kheat::user
