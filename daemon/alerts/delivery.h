#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/options.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

struct DeliveryFailure {
  std::string reason;
  bool final = false;  // trying again cannot help
};

// One attempt, in a child process. Only Alertmanager takes more than one alert at a time. Blocks
// for up to the sink's timeout, or until `stop` is readable.
std::optional<DeliveryFailure> deliver(const SinkOptions& sink,
                                       const std::vector<v1::Alert>& alerts, int stop);

// The one word in a file. Throws Error, which never quotes it.
std::string read_token(const std::string& path);

}  // namespace kheat
