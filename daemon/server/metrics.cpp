#include "daemon/server/metrics.h"

#include <fmt/format.h>

#include "common/text.h"

namespace kheat {

Metrics& Metrics::counter(std::string_view name, std::string_view help) {
  return family(name, "counter", help);
}

Metrics& Metrics::gauge(std::string_view name, std::string_view help) {
  return family(name, "gauge", help);
}

Metrics& Metrics::family(std::string_view name, std::string_view type, std::string_view help) {
  family_ = name;
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return *this;
}

Metrics& Metrics::add(double value, Labels labels) {
  text_ += family_;
  char separator = '{';
  for (const auto& [name, text] : labels) {
    text_ += fmt::format("{}{}=\"", std::exchange(separator, ','), name);
    for (const char c : printable(text)) {
      if (c == '\\' || c == '"') text_ += '\\';
      text_ += c;
    }
    text_ += '"';
  }
  text_ += fmt::format("{} {}\n", labels.size() == 0 ? "" : "}", value);
  return *this;
}

}  // namespace kheat
