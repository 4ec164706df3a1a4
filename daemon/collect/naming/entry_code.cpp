#include "daemon/collect/naming/entry_code.h"

#include <algorithm>
#include <array>

#include "bpf/unwind/user_stack.h"
#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

std::string_view function_at(const CodeRegion& core, std::uint64_t address) {
  if (address < core.start || address >= core.end) return {};
  const auto function = core.unit->symbols.find(core.offset_of(address));
  return function ? function->name : std::string_view();
}

bool is_in_entry(std::span<const std::uint64_t> kernel, const CodeRegion& core) {
  return std::ranges::all_of(kernel, [&](std::uint64_t address) {
    return precedes_saved_registers(function_at(core, address));
  });
}

// The kernel's walk may skip the leaf's caller, so the callers of __schedule count too.
bool is_in_switch(std::span<const std::uint64_t> kernel, const CodeRegion& core) {
  constexpr auto kSwitchers =
      std::to_array<std::string_view>({"__schedule", "schedule", "schedule_rtlock",
                                       "rt_mutex_schedule", "__cond_resched", "do_task_dead"});
  for (std::size_t at = 0; at < kernel.size(); ++at) {
    const std::string_view name = portable_name(function_at(core, kernel[at] - (at > 0 ? 1 : 0)));
    if (name == "finish_task_switch") return false;
    if (name.starts_with("preempt_schedule") ||
        std::ranges::find(kSwitchers, name) != kSwitchers.end()) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool may_be_entry_code(std::uint64_t address, const KernelNames& code) {
  return code.core() != nullptr && is_in_entry({&address, 1}, *code.core());
}

RawStack without_stale_user_frames(RawStack stack, const KernelNames& code) {
  const CodeRegion* core = code.core();
  if (stack.user_end != USER_STACK_FRAME_POINTERS || stack.user.empty() || stack.kernel.empty() ||
      core == nullptr) {
    return stack;
  }
  if (is_in_entry(stack.kernel, *core) ||
      (stack.may_be_in_switch && is_in_switch(stack.kernel, *core))) {
    stack.user = {};
    stack.user_end = USER_STACK_IN_ENTRY;
  }
  return stack;
}

}  // namespace kheat
