#include "daemon/model/frame_roles.h"

#include <tuple>

#include "daemon/model/arch/arm64.h"
#include "daemon/model/arch/x86.h"

namespace kheat {
namespace {

using Architectures = std::tuple<X86Names, Arm64Names>;

template <typename Test>
bool on_any_architecture(Test test) {
  return std::apply([&](auto... names) { return (test(names) || ...); }, Architectures{});
}

// The compiler's copies and cold parts, "f.constprop.0" and "f.cold", are f.
std::string_view source_name(std::string_view symbol) { return symbol.substr(0, symbol.find('.')); }

}  // namespace

FrameRole role_of(const Function& function, const Image& image) {
  if (image.kind != ImageKind::vmlinux) {
    return function.name == kTruncatedName ? FrameRole::cut : FrameRole::code;
  }
  // Rows were charged without knowing of inlined functions, and totals must agree with that.
  if (function.inlined) return FrameRole::code;
  const std::string_view name = source_name(function.name);
  if (name == "handle_softirqs" || name == "__do_softirq") return FrameRole::softirq_entry;
  if (on_any_architecture([&](auto names) { return names.opens_hard_interrupt(name); })) {
    return FrameRole::hardirq_entry;
  }
  if (name.starts_with("irqentry_exit") || name.starts_with("exit_to_user_mode") ||
      name == "preempt_schedule_irq" ||
      on_any_architecture([&](auto names) { return names.ends_an_interrupt(name); })) {
    return FrameRole::interrupt_exit;
  }
  if (name.starts_with("__bpf_prog_enter") || name.starts_with("__bpf_prog_exit") ||
      name.starts_with("__bpf_tramp_")) {
    return FrameRole::trampoline_helper;
  }
  return name == "process_one_work" ? FrameRole::work_queue : FrameRole::code;
}

bool handles_a_trap(std::string_view function) {
  return on_any_architecture([&](auto names) { return names.handles_a_trap(function); });
}

bool serves_a_call(std::string_view function) {
  return on_any_architecture([&](auto names) { return names.serves_a_call(function); });
}

bool starts_a_kernel_stack(std::string_view function) {
  return on_any_architecture([&](auto names) { return names.starts_a_kernel_stack(function); });
}

bool precedes_saved_registers(std::string_view function) {
  return on_any_architecture([&](auto names) { return names.precedes_saved_registers(function); });
}

bool is_returned_to(std::string_view function) {
  return on_any_architecture([&](auto names) { return names.is_returned_to(function); });
}

bool forwards_a_call(std::string_view function) {
  return on_any_architecture([&](auto names) { return names.forwards_a_call(function); });
}

std::string_view portable_name(std::string_view symbol) {
  std::string_view name = source_name(symbol);
  std::apply([&](auto... names) { ((name = names.portable_name(name)), ...); }, Architectures{});
  return name;
}

bool is_one_of(std::string_view patterns, std::string_view function) {
  function = portable_name(function);
  while (!patterns.empty()) {
    const std::string_view pattern = patterns.substr(0, patterns.find(' '));
    patterns.remove_prefix(std::min(pattern.size() + 1, patterns.size()));
    if (pattern.ends_with('*') ? function.starts_with(pattern.substr(0, pattern.size() - 1))
                               : function == pattern) {
      return true;
    }
  }
  return false;
}

}  // namespace kheat
