#pragma once

#include <string>
#include <string_view>

#include "common/time.h"

namespace kheat {

// What a chat service or PagerDuty says in the JSON of a refusal.
struct ServiceError {
  std::string message;  // may repeat secrets; empty if the response has none
  Nanos retry_after{};  // Discord's
};

// Takes any bytes.
ServiceError parse_service_error(std::string_view response);

}  // namespace kheat
