#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/alerts/rules/rule.h"

namespace kheat {

// One [[sink]] of the configuration.
struct SinkOptions {
  enum class Type : std::uint8_t { command, webhook, alertmanager };

  Type type = Type::command;
  std::string name;  // what status calls it; never the whole URL, which may hold a secret
  std::vector<std::string> command;
  std::string url;
  std::string token_file;
  std::string headers_file;
  std::string ca_file;
  std::string instance = "{host}";  // Alertmanager's label
  std::string user = "nobody";
  Nanos timeout = 10 * kSecond;

  bool operator==(const SinkOptions&) const = default;
};

struct AlertOptions {
  std::vector<AlertRule> rules{hot_module_rule(), harmful_finding_rule()};
  std::vector<SinkOptions> sinks;
};

}  // namespace kheat
