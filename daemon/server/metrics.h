#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace kheat {

// Writes Prometheus's text format. Start a family, and then add its series.
class Metrics {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  Metrics& counter(std::string_view name, std::string_view help);
  Metrics& gauge(std::string_view name, std::string_view help);

  // Label values may be any bytes. The caller bounds how many different ones there are.
  Metrics& add(double value, Labels labels = {});

  const std::string& text() const { return text_; }

 private:
  Metrics& family(std::string_view name, std::string_view type, std::string_view help);

  std::string family_;
  std::string text_;
};

}  // namespace kheat
