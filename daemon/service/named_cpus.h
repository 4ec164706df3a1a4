#pragma once

#include <memory>
#include <set>

#include "daemon/service/running_daemon.h"

// A CPU that is left out is sampled for as long as a question about the time ahead names it.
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

// If the range lies ahead, the CPUs are sampled until the result is destroyed.
std::shared_ptr<const void> sample_named_cpus(RunningDaemon& daemon, const v1::Range& range,
                                              std::set<unsigned> cpus);

}  // namespace kheat
