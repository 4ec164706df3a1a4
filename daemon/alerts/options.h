#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/alerts/rules/rule.h"
#include "daemon/post/endpoint.h"
#include "daemon/post/mail.h"

namespace kheat {

// One [[sink]] of the configuration.
struct SinkOptions {
  enum class Type : std::uint8_t {
    command,
    webhook,
    alertmanager,
    slack,
    teams,
    discord,
    google_chat,
    pagerduty,
    smtp,
  };

  Type type = Type::command;
  std::string name;  // what status calls it; never the whole URL, which may hold a secret
  std::vector<std::string> command;
  Endpoint endpoint;                // a command has only its user and its timeout
  std::string instance = "{host}";  // Alertmanager's label
  std::string url_file;             // holds the endpoint's URL, which is then empty
  std::string routing_key_file;     // PagerDuty's
  MailOptions mail;

  bool operator==(const SinkOptions&) const = default;
};

struct AlertOptions {
  std::vector<AlertRule> rules{hot_module_rule(), harmful_finding_rule()};
  std::vector<SinkOptions> sinks;
};

}  // namespace kheat
