#include "daemon/collect/tracers/tracepoint_stack.h"

#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr std::string_view kWayIntoProgram =
    "bpf_trace_run* __bpf_trace_* __traceiter_* __do_trace_*";
// The program, its subprogram, and the helper that takes the stack.
constexpr int kMostFramesOfProgram = 5;

}  // namespace

Namer::Stack stack_at_tracepoint(Namer& namer, const RawStack& raw, std::uint64_t samples) {
  const Namer::Stack whole = namer.stack(raw, samples);
  const Catalog& catalog = namer.catalog().catalog();
  const auto leads_into_program = [&](StackId at) {
    return is_one_of(kWayIntoProgram, catalog.functions[catalog.function_of(at)].name);
  };
  StackId at = whole.id;
  for (int frames = 0; !leads_into_program(at); at = catalog.stacks[at].caller) {
    if (++frames > kMostFramesOfProgram) return whole;
  }
  while (leads_into_program(at)) at = catalog.stacks[at].caller;
  return catalog.images[catalog.image_of(at)].kernel ? namer.in_kernel(at) : whole;
}

}  // namespace kheat
