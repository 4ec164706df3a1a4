#include "daemon/collect/tracers/tracepoint_stack.h"

#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr std::string_view kWayIntoProgram =
    "bpf_trace_run* __bpf_trace_* __traceiter_* __do_trace_*";
constexpr std::string_view kRunnerOfProgram = "bpf_trace_run* __bpf_trace_run";
// The program, its subprogram, and the helper that takes the stack.
constexpr int kMostFramesOfProgram = 5;

}  // namespace

Namer::Stack stack_at_tracepoint(Namer& namer, const RawStack& raw) {
  const Namer::Stack whole = namer.stack(raw);
  const Catalog& catalog = namer.catalog().catalog();
  const auto is_in = [&](std::string_view functions, StackId at) {
    return is_one_of(functions, catalog.functions[catalog.function_of(at)].name);
  };
  StackId at = whole.id;
  for (int frames = 0; !is_in(kRunnerOfProgram, at); at = catalog.stacks[at].caller) {
    if (++frames > kMostFramesOfProgram) return whole;
  }
  while (is_in(kWayIntoProgram, at)) at = catalog.stacks[at].caller;
  return catalog.images[catalog.image_of(at)].kernel ? namer.in_kernel(at) : whole;
}

}  // namespace kheat
