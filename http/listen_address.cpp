#include "http/listen_address.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include "common/error.h"
#include "common/text.h"

namespace kheat {

ListenAddress parse_listen_address(std::string_view text) {
  const auto refuse = [text](const std::string& cause) {
    return UsageError(fmt::format("{} is not an address to listen on", in_quotes(text)), cause,
                      R"(write it like "127.0.0.1:9477", or "0.0.0.0:9477" for every interface)");
  };
  const std::string lowered = lower_case(trim(text));
  std::string_view rest = lowered;
  if (rest.starts_with("http://")) rest.remove_prefix(7);
  if (rest.ends_with('/')) rest.remove_suffix(1);

  const std::size_t colon = rest.rfind(':');
  const bool has_host = colon != std::string_view::npos;
  const auto port = parse_integer<std::uint16_t>(has_host ? rest.substr(colon + 1) : rest);
  if (!port) throw refuse("it does not end in a port, up to 65535");
  std::string host(has_host ? rest.substr(0, colon) : "");
  if (host.empty() || host == "localhost") host = "127.0.0.1";
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  in6_addr parsed{};
  if (inet_pton(bracketed ? AF_INET6 : AF_INET, host.c_str(), &parsed) != 1) {
    throw refuse("its host is not a numeric address");
  }
  return {host, *port};
}

std::string describe(const ListenAddress& address) {
  const bool v6 = address.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", v6 ? "[" + address.host + "]" : address.host, address.port);
}

}  // namespace kheat
