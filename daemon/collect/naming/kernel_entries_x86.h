#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// The core kernel's assembly functions that mean something to a stack, by name. x86-64 only.
namespace kheat {

// The entry of an interrupt or exception: the frame above it holds the interrupted address.
inline bool handles_a_trap(std::string_view function) {
  return function.starts_with("asm_exc_") || function.starts_with("asm_sysvec_") ||
         function == "asm_common_interrupt" || function == "asm_spurious_interrupt" ||
         function.starts_with("asm_fred_entrypoint");
}

// A function that can be the outermost frame of a whole kernel stack.
inline bool starts_a_kernel_stack(std::string_view function) {
  constexpr std::array<std::string_view, 18> kPrefixes{
      "entry_",         "asm_",           "ret_from_fork",    "secondary_startup_64",
      "common_startup", "start_cpu0",     "soft_restart_cpu", "syscall_return",
      "sysret32_",      "swapgs_restore", "restore_regs",     "common_interrupt_return",
      "native_irq_ret", "irq_entries",    "end_repeat_nmi",   "xen_",
      "startup_xen",    "int80_emulation"};
  return std::any_of(kPrefixes.begin(), kPrefixes.end(),
                     [&](std::string_view prefix) { return function.starts_with(prefix); });
}

// A function whose first byte the kernel plants on a stack as a return address.
inline bool is_returned_to(std::string_view function) {
  return function.starts_with("ret_from_fork") || function == "return_to_handler" ||
         function == "arch_rethook_trampoline" || function == "__kretprobe_trampoline";
}

}  // namespace kheat
