#include "daemon/model/work.h"

#include <string>

#include "daemon/model/charging.h"
#include "daemon/model/owner.h"
#include "daemon/model/signs.h"

namespace kheat {
namespace {

// The system call that a function of the core kernel starts. Those that only jump on to the call's
// body are not on the stack.
std::string_view call_started_by(std::string_view function) {
  const std::string_view name = portable_name(function);
  if (name == "ksys_read" || name == "ksys_write") return name.substr(name.find('_') + 1);
  if (name.size() == function.substr(0, function.find('.')).size() || !name.starts_with("sys_")) {
    return {};
  }
  return name.substr(name.find('_') + 1);
}

}  // namespace

const WorkReader::Traits& WorkReader::traits_of(FunctionId id) {
  if (id >= traits_.size()) traits_.resize(stacks_.functions.size());
  std::optional<Traits>& known = traits_[id];
  return known ? *known : known.emplace(read_traits(id));
}

WorkReader::Traits WorkReader::read_traits(FunctionId id) {
  const Function& function = stacks_.functions[id];
  if (!stacks_.images[function.image].kernel) return {};
  const bool is_core = stacks_.images[function.image].kind == ImageKind::vmlinux;
  const Owner owner = owner_of(stacks_, id);
  Traits traits{.in_kernel = true,
                .role = role_of(stacks_, id),
                .subsystem = owner.subsystem,
                .shared = owner.shared,
                .trap = is_core && handles_a_trap(function.name),
                .serves_call = is_core && serves_a_call(function.name),
                .signs = signs_of(function.name)};
  if (!owner.builtin.empty()) {
    traits.builtin = works_.image(
        {.kind = ImageKind::builtin, .kernel = true, .name = std::string(owner.builtin)});
  }
  if (is_core) traits.entry = works_.label(call_started_by(function.name));
  return traits;
}

WorkId WorkReader::read(StackId stack, Context context, LabelId syscall) {
  if (!in_kernel(context)) return kNone;
  Work work{.entry = syscall};
  std::string_view entry = kUnnamedCallEntry;
  bool in_call = false;
  for (StackId at = stack; at != kNone; at = stacks_.stacks[at].caller) {
    const Traits& traits = traits_of(stacks_.function_of(at));
    if (!traits.in_kernel) break;
    if (work.subsystem == Subsystem::unknown && !traits.shared) {
      work.subsystem = traits.subsystem != Subsystem::unknown ? traits.subsystem : Subsystem::other;
    }
    if (work.builtin == kNone) work.builtin = traits.builtin;
    if (work.entry == kNone) work.entry = traits.entry;
    work.signs |= traits.signs;
    in_call = in_call || traits.serves_call;
    if (traits.trap || traits.serves_call) entry = in_call ? kUnnamedCallEntry : kExceptionEntry;
    if (traits.role == FrameRole::cut) entry = kUnknownName;
    if (opens_interrupt(traits.role)) entry = kInterruptEntry;
    if (traits.role == FrameRole::cut || opens_interrupt(traits.role)) break;
  }
  if (work.subsystem == Subsystem::unknown) work.subsystem = Subsystem::other;
  // Built-ins are parts of what vmlinux is charged.
  if (work.builtin != kNone && nearest_owner(stacks_, stack) != kNone) work.builtin = kNone;

  if (context == Context::hardirq) {
    work.entry = works_.label(kInterruptEntry);
  } else if (context == Context::softirq) {
    work.entry = works_.label(kSoftInterruptEntry);
  } else if ((work.signs & kFaults) != 0) {
    work.entry = works_.label(kPageFaultEntry);
  } else if (context == Context::kthread) {
    work.entry = works_.label(kKernelThreadEntry);
  } else if (work.entry == kNone) {
    work.entry = works_.label(entry);
  } else {
    work.signs |= signs_of_call(works_.catalog().labels[work.entry]);
  }
  return works_.work(work);
}

}  // namespace kheat
