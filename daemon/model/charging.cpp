#include "daemon/model/charging.h"

#include <algorithm>

namespace kheat {
namespace {

// The compiler's copies and cold parts, "f.constprop.0" and "f.cold", are f.
std::string_view source_name(std::string_view symbol) { return symbol.substr(0, symbol.find('.')); }

std::optional<Context> interrupt_opened_at(const Catalog& catalog, StackId node) {
  const Function& function = catalog.functions[catalog.function_of(node)];
  if (catalog.images[function.image].kind != ImageKind::vmlinux) return std::nullopt;
  return interrupt_opened_by(function.name);
}

// On its way back from an interrupt a task may be preempted or handle signals. That work is the
// task's own, though the interrupt's entry is still on the stack.
bool follows_an_interrupt(std::string_view function) {
  return function.starts_with("irqentry_exit") || function.starts_with("exit_to_user_mode") ||
         function == "preempt_schedule_irq";
}

// Whether a trampoline calls this function for its own ends. Its only other callees are BPF
// programs, which pay for themselves, and the function that it traces.
bool serves_trampoline(std::string_view function) {
  return function.starts_with("__bpf_prog_enter") || function.starts_with("__bpf_prog_exit") ||
         function.starts_with("__bpf_tramp_");
}

// A threaded handler or NAPI poll runs the soft interrupts that it raises as it finishes. These go
// by name, since history keeps a process's name long after its stacks.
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

std::optional<Context> interrupt_opened_by(std::string_view function) {
  const std::string_view name = source_name(function);
  if (name == "handle_softirqs" || name == "__do_softirq") return Context::softirq;
  for (const std::string_view prefix : {"asm_", "__", "fred_", "instr_"}) {
    if (name.starts_with(prefix)) {
      const std::string_view rest = name.substr(prefix.size());
      if (rest.starts_with("sysvec_") || rest == "common_interrupt") return Context::hardirq;
    }
  }
  if (name.starts_with("sysvec_") || name == "common_interrupt") return Context::hardirq;
  return std::nullopt;
}

std::optional<Context> interrupt_context(const Catalog& catalog, StackId stack) {
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const Function& function = catalog.functions[catalog.function_of(at)];
    if (!catalog.images[function.image].kernel || follows_an_interrupt(function.name)) break;
    if (const auto context = interrupt_opened_at(catalog, at)) return context;
  }
  return std::nullopt;
}

bool is_bystander(const Catalog& catalog, const Row& row) {
  if (row.context != Context::softirq) return is_interrupt(row.context);
  return !names_interrupt_thread(catalog.labels[catalog.threads[row.thread].process_name]) ||
         has_user_code(catalog, row.stack);
}

ImageId nearest_owner(const Catalog& catalog, StackId stack) {
  const Function* callee = nullptr;
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const Function& function = catalog.functions[catalog.function_of(at)];
    const Image& image = catalog.images[function.image];
    if (!image.kernel || function.name == kTruncatedName) break;
    if (image.kind == ImageKind::vmlinux) {
      if (interrupt_opened_by(function.name)) break;
    } else {
      const bool traces_callee = image.kind == ImageKind::trampoline &&
                                 image.name.starts_with("bpf_trampoline_") && callee != nullptr &&
                                 !serves_trampoline(callee->name);
      if (!traces_callee) return function.image;
    }
    callee = &function;
  }
  return kNone;
}

void images_on_stack(const Catalog& catalog, StackId stack, std::vector<ImageId>& images) {
  images.clear();
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const Function& function = catalog.functions[catalog.function_of(at)];
    if (function.name == kTruncatedName && at != stack) continue;
    if (std::find(images.begin(), images.end(), function.image) == images.end()) {
      images.push_back(function.image);
    }
    if (interrupt_opened_at(catalog, at)) break;
  }
}

}  // namespace kheat
