#include "daemon/model/trace_keys.h"

#include <array>

namespace kheat {

std::string_view name_of(VmTime time) {
  constexpr std::array<std::string_view, kVmTimeCount> kNames{
      "guest", "kvm", "vmm", "run_queue", "blocked", "halted", "polling", "vhost"};
  return kNames.at(static_cast<std::size_t>(time));
}

std::string_view kind_of_wait(std::uint32_t flags) {
  if ((flags & kWaitQueued) != 0) return "run_queue";
  return (flags & kWaitIdle) != 0 ? "idle" : "blocked";
}

}  // namespace kheat
