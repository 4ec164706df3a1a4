#pragma once

#include <optional>
#include <vector>

#include "daemon/model/catalog.h"
#include "daemon/model/window.h"

// Who pays for a stack. Pure functions, each O(depth).
namespace kheat {

// The innermost interrupt that a stack is serving, if any.
std::optional<Context> interrupt_context(const Catalog& catalog, StackId stack);

// Whether a row is interrupt work that its thread only happened to host. Soft interrupts are the
// own work of the kernel threads that exist to run them, such as ksoftirqd.
bool is_bystander(const Catalog& catalog, const Row& row);

// The image that pays for a stack in the kernel: the module or BPF program nearest to the leaf, or
// [unknown] if an address without an owner comes first. The walk ends at an interrupt's entry. A
// trampoline does not pay for the function that it traces. kNone if the walk finds only vmlinux.
ImageId nearest_owner(const Catalog& catalog, StackId stack);

// The images whose `total` includes this stack, leaf first, each once: every image on the stack,
// except for the code that an interrupt displaced.
void images_on_stack(const Catalog& catalog, StackId stack, std::vector<ImageId>& images);

}  // namespace kheat
