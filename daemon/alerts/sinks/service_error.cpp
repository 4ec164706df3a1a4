#include "daemon/alerts/sinks/service_error.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace kheat {
namespace {

// Each "message" at any depth, and the entries of "errors". Google and Microsoft put a message
// under "error", PagerDuty lists its reasons in "errors", and Discord nests them there.
void add_error_texts(const nlohmann::json& value, bool wanted, std::string& texts) {
  if (value.is_string() && wanted) texts += (texts.empty() ? "" : "; ") + value.get<std::string>();
  if (!value.is_structured()) return;
  if (value.is_object() && value.contains("message")) {
    add_error_texts(value["message"], true, texts);
  }
  for (const auto& item : value.items()) {
    if (item.key() == "message") continue;
    add_error_texts(item.value(), value.is_array() ? wanted : item.key() == "errors", texts);
  }
}

}  // namespace

ServiceError parse_service_error(std::string_view response) {
  // Bounds the recursion above.
  const auto is_shallow = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    return depth < 16;
  };
  const nlohmann::json json = nlohmann::json::parse(response, is_shallow, false);
  ServiceError error;
  if (!json.is_object()) return error;
  add_error_texts(json, false, error.message);
  if (const auto pause = json.find("retry_after"); pause != json.end() && pause->is_number()) {
    error.retry_after = scaled(kSecond, std::clamp(pause->get<double>(), 0.0, to_seconds(kDay)));
  }
  return error;
}

}  // namespace kheat
