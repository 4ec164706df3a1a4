#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/options.h"
#include "daemon/alerts/sinks/sink_setup.h"
#include "daemon/post/post.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

// A command fails in the same ways as a server.
using DeliveryFailure = PostFailure;

// One attempt, in a child process. Only Alertmanager takes more than one alert at a time. Blocks
// for up to the sink's timeout, twice for a trial of PagerDuty, or until `stop` is readable.
std::optional<DeliveryFailure> deliver(const SinkOptions& sink,
                                       const std::vector<v1::Alert>& alerts, int stop);

}  // namespace kheat
