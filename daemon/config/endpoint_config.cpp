#include "daemon/config/endpoint_config.h"

#include "common/text.h"

namespace kheat {

std::vector<std::string> with_endpoint_keys(std::vector<std::string> own) {
  own.insert(own.end(), {"url", "token_file", "headers_file", "ca_file", "user", "timeout"});
  return own;
}

std::string read_http_url(const Setting& setting) {
  std::string url(trim(setting.text()));
  const std::string scheme = split_url(url).value_or(UrlParts{}).scheme;
  if (scheme != "http" && scheme != "https") {
    throw setting.error("it is not an http:// or https:// URL",
                        R"(write it like "https://example.org/path")");
  }
  return url;
}

void read_endpoint_options(const Setting& table, Endpoint& endpoint) {
  if (const Setting* it = table.find("token_file")) endpoint.token_file = it->secrets_path();
  if (const Setting* it = table.find("headers_file")) endpoint.headers_file = it->secrets_path();
  if (const Setting* it = table.find("ca_file")) endpoint.ca_file = it->absolute_path();
  if (const Setting* it = table.find("timeout")) {
    endpoint.timeout = it->duration(100 * kMillisecond, 5 * kMinute);
  }
  if (const Setting* it = table.find("user")) {
    endpoint.user = trim(it->text());
    if (endpoint.user == "root") throw it->error("senders never run as root", "name another user");
  }
}

}  // namespace kheat
