#pragma once

#include <cstdint>
#include <string_view>

#include "daemon/model/catalog.h"

// What the core kernel's functions mean to a stack, by name. A recording is read on other machines,
// so these pure functions know the names of every architecture in arch/ at once.
namespace kheat {

enum class FrameRole : std::uint8_t {
  code,  // none of the others
  // Interrupt work starts here, and the frames above are code that it displaced. An exception, such
  // as a page fault, is no interrupt: the code that faults pays for it.
  hardirq_entry,
  softirq_entry,
  // The interrupt is over, though its entry is still on the stack. What follows, such as preemption
  // or handling a signal, is the task's own work.
  interrupt_exit,
  trampoline_helper,  // a BPF trampoline calls it for its own bookkeeping
  work_queue,         // it calls the items of a work queue
  cut,                // the [truncated] marker, which is nobody's code
};

FrameRole role_of(const Function& function, const Image& image);

inline FrameRole role_of(const Catalog& catalog, FunctionId id) {
  const Function& function = catalog.functions[id];
  return role_of(function, catalog.images[function.image]);
}

inline bool opens_interrupt(FrameRole role) {
  return role == FrameRole::hardirq_entry || role == FrameRole::softirq_entry;
}

// Calls `visit(function, role)` for the frames that make up one piece of kernel work, leaf first,
// until it returns false. They end at the edge of the kernel, or with a cut or an interrupt's
// entry.
template <typename Visit>
void walk_kernel_work(const Catalog& catalog, StackId stack, Visit visit) {
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const FunctionId function = catalog.function_of(at);
    if (!catalog.images[catalog.functions[function].image].kernel) return;
    const FrameRole role = role_of(catalog, function);
    if (!visit(function, role) || role == FrameRole::cut || opens_interrupt(role)) return;
  }
}

// The entry of an interrupt or exception: the frame above it holds the interrupted address.
bool handles_a_trap(std::string_view function);
// It dispatches system calls. On arm64, and on x86 with FRED, those come in by a trap's entry.
bool serves_a_call(std::string_view function);
// It can be the outermost frame of a whole kernel stack.
bool starts_a_kernel_stack(std::string_view function);
// Entry code that may run before the user's registers are saved.
bool precedes_saved_registers(std::string_view function);
// The kernel plants the address of its first byte on stacks, as a return address.
bool is_returned_to(std::string_view function);
// A thunk, which only jumps on to the function that was called.
bool forwards_a_call(std::string_view function);

// A symbol's name without what the compiler and the architecture add: "f.isra.0" is "f", and the
// entry of a system call is "sys_NAME".
std::string_view portable_name(std::string_view symbol);

// Whether a symbol's portable name is in a list with spaces between. A final * matches any ending.
bool is_one_of(std::string_view patterns, std::string_view function);

}  // namespace kheat
