#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/alerts/options.h"

// The types of sink: their names, and the URLs of their services. Pure functions.
namespace kheat {

// As the configuration spells it: "google-chat".
std::string_view name_of(SinkOptions::Type type);
std::vector<std::string> sink_type_names();
// In any case and with any separators, and by other usual names such as "msteams" and "email".
std::optional<SinkOptions::Type> sink_type_named(std::string_view name);

struct WrongSinkType {
  std::string advice;  // names the right type, and never the URL
  bool cannot_work = false;
};

// Something if `url` plainly belongs to a service that has another type than `type`.
std::optional<WrongSinkType> wrong_sink_type(SinkOptions::Type type, std::string_view url);

// What a trial that the sink has taken leaves open; empty if nothing.
std::string trial_note(const SinkOptions& sink);

}  // namespace kheat
