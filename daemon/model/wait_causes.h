#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "daemon/model/catalog.h"

namespace kheat {

inline constexpr std::string_view kFutexCause = "futex";
// The causes of time on the run queue. In square brackets, each is also the last frame of its
// stack.
inline constexpr std::string_view kQueuedCause = "waiting for a CPU";
inline constexpr std::string_view kThrottledCause = "throttled by its cgroup";
// The causes of waits under the threshold, which have no stack from which to tell more.
inline constexpr std::string_view kBriefCause = "brief waits";
inline constexpr std::string_view kBriefIoCause = "brief I/O waits";

// Says why a thread waits if one of these kernel functions is on its stack.
struct WaitRule {
  enum class Idle { never, always, in_kernel_threads };

  std::string_view cause;
  Idle idle = Idle::never;     // whether the wait is deliberate
  std::string_view functions;  // separated by spaces; a final * matches any ending
};

// Where several match one stack, the first wins.
std::span<const WaitRule> wait_rules();

// The index of the first rule that has the function's portable_name(), or the number of rules.
std::size_t first_wait_rule(std::string_view function);

// The kernel function nearest to the leaf that asks for a wait, and does not just carry one out
// as the scheduler and the locks do. kNone if there is none.
StackId blocking_node(const Catalog& catalog, StackId stack);
inline FunctionId blocking_function(const Catalog& catalog, StackId stack) {
  return catalog.function_of(blocking_node(catalog, stack));
}

}  // namespace kheat
