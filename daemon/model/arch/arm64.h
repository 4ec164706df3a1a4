#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace kheat {

// What an arm64 kernel calls the functions that frame_roles.h asks about.
//
// An exception's vector branches to a stub such as el1h_64_irq, which is named for the level, the
// stack and the width of the interrupted code, and for the exception's kind. The stub calls
// STUB_handler. Before Linux 5.14 the stubs are el1_irq, el0_sync, el0_irq_compat and the like.
struct Arm64Names {
  static bool opens_hard_interrupt(std::string_view function) {
    if (function.ends_with("_handler")) function.remove_suffix(std::string_view("_handler").size());
    const std::string_view kind = kind_of_stub(function);
    return kind == "irq" || kind == "fiq" || function == "el0_interrupt" ||
           function == "el1_interrupt" || function == "__el0_irq_handler_common" ||
           function == "__el0_fiq_handler_common" || function == "__sdei" ||
           function == "__sdei_asm";
  }

  // The compiler may inline do_notify_resume into el0_interrupt, so its callees are listed too.
  static bool ends_an_interrupt(std::string_view function) {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"do_notify_resume", "arm64_exit_to_user_mode", "arm64_preempt_schedule_irq", "do_signal",
         "fpsimd_restore_current_state"});
    return std::ranges::find(kNames, function) != kNames.end();
  }

  static bool handles_a_trap(std::string_view function) {
    const std::string_view kind = kind_of_stub(function);
    return kind == "sync" || kind == "irq" || kind == "fiq" || kind == "error";
  }

  static bool serves_a_call(std::string_view function) {
    return function.starts_with("el0_svc") || function.starts_with("do_el0_svc");
  }

  // The first CPU's idle task comes to rest_init from code that is freed after boot.
  static bool starts_a_kernel_stack(std::string_view function) {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"ret_from_fork", "ret_to_user", "vectors", "__bp_harden_el1_vectors", "rest_init",
         "__secondary_switched", "work_pending", "finish_ret_to_user"});
    return (function.starts_with("el0") && handles_a_trap(function)) ||
           std::ranges::find(kNames, function) != kNames.end();
  }

  // Entry code runs with every interrupt masked, the pseudo-NMI too, so no sample is taken there.
  static bool precedes_saved_registers(std::string_view /*function*/) { return false; }

  static bool is_returned_to(std::string_view function) {
    return function == "ret_from_fork" || function == "return_to_handler" ||
           function == "__kretprobe_trampoline";
  }

  // The linker adds a veneer where a function is too far for a branch.
  static bool forwards_a_call(std::string_view function) {
    return function.starts_with("__") && function.ends_with("_veneer");
  }

  static std::string_view portable_name(std::string_view function) {
    if (function == "do_mem_abort") return "page_fault_entry";
    constexpr std::string_view kPrefix = "__arm64_";
    return function.starts_with(kPrefix) ? function.substr(kPrefix.size()) : function;
  }

 private:
  // "irq" for el1h_64_irq and for el0_irq_naked. No kind for a name of another form.
  static std::string_view kind_of_stub(std::string_view function) {
    for (const std::string_view suffix : {"_compat", "_naked"}) {
      if (function.ends_with(suffix)) function.remove_suffix(suffix.size());
    }
    for (const std::string_view prefix :
         {"el0t_64_", "el1h_64_", "el0t_32_", "el1t_64_", "el0_", "el1_"}) {
      if (function.starts_with(prefix)) return function.substr(prefix.size());
    }
    return {};
  }
};

}  // namespace kheat
