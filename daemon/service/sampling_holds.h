#pragma once

#include <memory>
#include <set>

#include "daemon/service/running_daemon.h"

// What a question about the time ahead asks of the sampler, for as long as the question is open.
namespace kheat {

namespace v1 {
class TryRuleRequest;
}  // namespace v1

template <typename Request>
std::set<unsigned> cpus_named_by(const Request& request) {
  if constexpr (requires { request.filter(); }) {
    return {request.filter().cpus().begin(), request.filter().cpus().end()};
  } else {
    return {};
  }
}
std::set<unsigned> cpus_named_by(const v1::TryRuleRequest& request);

// If the range lies ahead, then until the result is destroyed these CPUs are sampled even if they
// are left out, and frequency = "auto" stays at the full rate.
std::shared_ptr<const void> hold_sampling(RunningDaemon& daemon, const v1::Range& range,
                                          std::set<unsigned> cpus);

// For a client that shows the newest data and will ask again: the full rate for a few seconds.
void note_watcher(RunningDaemon& daemon);

}  // namespace kheat
