#include "daemon/collect/naming/entry_code.h"

#include <algorithm>

#include "bpf/unwind/user_stack.h"
#include "daemon/model/frame_roles.h"

namespace kheat {

RawStack without_stale_user_frames(RawStack stack, const KernelCode& code) {
  const CodeRegion* core = code.core();
  if (stack.user_end != USER_STACK_FRAME_POINTERS || stack.user.empty() || stack.kernel.empty() ||
      core == nullptr) {
    return stack;
  }
  const auto is_entry_code = [&](std::uint64_t address) {
    if (address < core->start || address >= core->end) return false;
    const auto function = core->unit->symbols.find(core->offset_of(address));
    return function && precedes_saved_registers(function->name);
  };
  if (std::ranges::all_of(stack.kernel, is_entry_code)) {
    stack.user = {};
    stack.user_end = USER_STACK_IN_ENTRY;
  }
  return stack;
}

}  // namespace kheat
