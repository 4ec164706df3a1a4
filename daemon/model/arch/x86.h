#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kheat {

// What an x86-64 kernel calls the functions that frame_roles.h asks about.
struct X86Names {
  static bool opens_hard_interrupt(std::string_view function) {
    for (const std::string_view prefix : {"asm_", "__", "fred_", "instr_"}) {
      if (!function.starts_with(prefix)) continue;
      function.remove_prefix(prefix.size());
      break;
    }
    return function.starts_with("sysvec_") || function == "common_interrupt";
  }

  // x86 leaves an interrupt through the kernel's generic code alone.
  static bool ends_an_interrupt(std::string_view /*function*/) { return false; }

  static bool handles_a_trap(std::string_view function) {
    return function.starts_with("asm_exc_") || function.starts_with("asm_sysvec_") ||
           function == "asm_common_interrupt" || function == "asm_spurious_interrupt" ||
           function.starts_with("asm_fred_entrypoint");
  }

  static bool serves_a_call(std::string_view function) {
    return function == "do_syscall_64" || function == "do_fast_syscall_32" ||
           function.ends_with("_int80_emulation");
  }

  static bool starts_a_kernel_stack(std::string_view function) {
    constexpr std::array<std::string_view, 18> kPrefixes{
        "entry_",         "asm_",           "ret_from_fork",    "secondary_startup_64",
        "common_startup", "start_cpu0",     "soft_restart_cpu", "syscall_return",
        "sysret32_",      "swapgs_restore", "restore_regs",     "common_interrupt_return",
        "native_irq_ret", "irq_entries",    "end_repeat_nmi",   "xen_",
        "startup_xen",    "int80_emulation"};
    return std::ranges::any_of(
        kPrefixes, [&](std::string_view prefix) { return function.starts_with(prefix); });
  }

  // Entry code goes through thunks, so those count too.
  static bool precedes_saved_registers(std::string_view function) {
    constexpr auto kPrefixes = std::to_array<std::string_view>(
        {"entry_", "asm_", "irq_entries", "spurious_entries", "int80_emulation", "error_entry",
         "paranoid_entry", "sync_regs", "vc_switch_off_ist"});
    constexpr auto kThunkParts =
        std::to_array<std::string_view>({"return_thunk", "untrain_ret", "safe_ret"});
    return forwards_a_call(function) ||
           std::ranges::any_of(
               kPrefixes, [&](std::string_view prefix) { return function.starts_with(prefix); }) ||
           std::ranges::any_of(kThunkParts, [&](std::string_view part) {
             return function.find(part) != std::string_view::npos;
           });
  }

  static bool is_returned_to(std::string_view function) {
    return function.starts_with("ret_from_fork") || function == "return_to_handler" ||
           function == "arch_rethook_trampoline" || function == "__kretprobe_trampoline";
  }

  static bool forwards_a_call(std::string_view function) {
    return function.starts_with("__x86_indirect") || function.starts_with("__SCT");
  }

  static std::string_view portable_name(std::string_view function) {
    if (function == "asm_exc_page_fault") return "page_fault_entry";
    for (const std::string_view prefix : {"__x64_", "__ia32_"}) {
      if (function.starts_with(prefix)) return function.substr(prefix.size());
    }
    return function;
  }
};

}  // namespace kheat
