#include "daemon/config/push_config.h"

#include <fmt/format.h>

#include "daemon/config/endpoint_config.h"

namespace kheat {
namespace {

std::string read_otlp_url(const Setting& setting) {
  std::string url = read_http_url(setting);
  std::string_view path = std::string_view(url).substr(0, url.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const char* other : {"/v1/traces", "/v1/metrics", "/v1/logs"}) {
    if (!path.ends_with(other)) continue;
    throw setting.error("that path does not take profiles", fmt::format("leave out {}", other));
  }
  return url;
}

void read_push(const Setting& table, Config& config) {
  if (config.pushes.size() == kMostPushes) {
    throw table.error(fmt::format("there are more than {} pushes", kMostPushes),
                      "send to one Collector, and let that pass the profiles on");
  }
  PushOptions& push = config.pushes.emplace_back();
  table.need("type", R"("otlp")").choice({"otlp"});
  push.endpoint.url = read_otlp_url(table.need("url", R"("http://collector:4318")"));
  read_endpoint_options(table, push.endpoint);
  if (const Setting* it = table.find("interval")) {
    push.interval = it->duration(kSecond, 10 * kMinute);
    if (push.interval % kSecond != 0ns) {
      throw it->error("it is not a whole number of seconds", R"(write it like "15s")");
    }
  }
}

}  // namespace

ConfigSection push_section() {
  return {"push", with_endpoint_keys({"type", "interval"}), read_push, true};
}

std::vector<std::string> push_warnings(const Config& config) {
  std::vector<std::string> warnings;
  for (const PushOptions& push : config.pushes) {
    const std::string address = address_of(push.endpoint);
    for (std::string& warning : endpoint_warnings(push.endpoint, "The push to " + address)) {
      warnings.push_back(std::move(warning));
    }
    if (address.ends_with(":4317")) {
      warnings.push_back(fmt::format(
          "The push to {} uses HTTP, and that port is usually for gRPC. Try 4318.", address));
    }
  }
  return warnings;
}

}  // namespace kheat
