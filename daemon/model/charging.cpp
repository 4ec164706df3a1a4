#include "daemon/model/charging.h"

#include <algorithm>

#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

// A threaded handler or NAPI poll runs the soft interrupts that it raises as it finishes. Such
// threads are recognised by name, since history keeps a process's name long after its stacks.
bool names_interrupt_thread(std::string_view name) {
  const std::size_t slash = name.find('/');
  if (slash == std::string_view::npos) return false;
  const std::string_view family = name.substr(0, slash);
  return family == "ksoftirqd" || family == "ktimers" || family == "irq" || family == "napi" ||
         family == "backlog_napi";
}

// Any process can take such a name, but no kernel thread has user code on its stack.
bool has_user_code(const Catalog& catalog, StackId stack) {
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    if (catalog.images[catalog.image_of(at)].kind == ImageKind::user) return true;
  }
  return false;
}

}  // namespace

std::optional<Context> interrupt_context(const Catalog& catalog, StackId stack) {
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const FrameRole role = role_of(catalog, catalog.function_of(at));
    if (!catalog.images[catalog.image_of(at)].kernel || role == FrameRole::interrupt_exit) break;
    if (role == FrameRole::hardirq_entry) return Context::hardirq;
    if (role == FrameRole::softirq_entry) return Context::softirq;
  }
  return std::nullopt;
}

bool is_bystander(const Catalog& catalog, const Row& row) {
  if (row.context != Context::softirq) return is_interrupt(row.context);
  return !names_interrupt_thread(catalog.labels[catalog.threads[row.thread].process_name]) ||
         has_user_code(catalog, row.stack);
}

ImageId nearest_owner(const Catalog& catalog, StackId stack) {
  ImageId owner = kNone;
  // A trampoline's callees are BPF programs, which pay for themselves, its helpers, and the
  // function that it traces.
  bool callee_may_be_traced = false;
  walk_kernel_work(catalog, stack, [&](FunctionId function, FrameRole role) {
    const ImageId id = catalog.functions[function].image;
    const Image& image = catalog.images[id];
    const bool only_traces = callee_may_be_traced && image.kind == ImageKind::trampoline &&
                             image.name.starts_with("bpf_trampoline_");
    if (image.kind != ImageKind::vmlinux && role != FrameRole::cut && !only_traces) owner = id;
    callee_may_be_traced = role != FrameRole::trampoline_helper;
    return owner == kNone;
  });
  return owner;
}

void images_on_stack(const Catalog& catalog, StackId stack, std::vector<ImageId>& images) {
  images.clear();
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const Function& function = catalog.functions[catalog.function_of(at)];
    const FrameRole role = role_of(function, catalog.images[function.image]);
    if (role == FrameRole::cut && at != stack) continue;
    if (std::find(images.begin(), images.end(), function.image) == images.end()) {
      images.push_back(function.image);
    }
    if (opens_interrupt(role)) break;
  }
}

}  // namespace kheat
