#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/options.h"
#include "daemon/alerts/sinks/sink_setup.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

struct DeliveryFailure {
  enum class Kind : std::uint8_t {
    passing,   // the sink is down or busy
    refused,   // it answers and says no, perhaps to this alert alone
    rejected,  // it will never take this alert
  };

  std::string reason;
  Kind kind = Kind::passing;
  Nanos retry_after{};  // the pause that the sink asks for
};

// One attempt, in a child process. Only Alertmanager takes more than one alert at a time. Blocks
// for up to the sink's timeout, or until `stop` is readable.
std::optional<DeliveryFailure> deliver(const SinkOptions& sink,
                                       const std::vector<v1::Alert>& alerts, int stop);

}  // namespace kheat
