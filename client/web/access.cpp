#include "client/web/access.h"

#include <arpa/inet.h>
#include <sys/random.h>

#include <cerrno>

#include "common/error.h"
#include "common/text.h"

namespace kheat {
namespace {

// "localhost", "10.0.0.1" or "::1", from a Host header.
std::string host_without_port(std::string_view header) {
  const std::size_t colon = header.rfind(':');
  if (colon != std::string_view::npos && parse_integer<std::uint16_t>(header.substr(colon + 1))) {
    header = header.substr(0, colon);
  }
  if (header.starts_with('[') && header.ends_with(']')) {
    header = header.substr(1, header.size() - 2);
  }
  return lower_case(header);
}

bool is_numeric_host(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

bool names_this_server(const std::string& host, const WebAccess& access) {
  if (host == "localhost") return true;
  if (is_loopback(access.address)) return is_numeric_host(host) && is_loopback({host});
  return is_numeric_host(host) || host == lower_case(access.host_name);
}

HttpResponse refused(unsigned status, const Error& error) { return {status, error.describe()}; }

}  // namespace

std::string new_token() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    throw Error("cannot make a token", errno_text(errno));
  }
  return to_hex(bytes);
}

bool is_loopback(const ListenAddress& address) {
  return address.host.starts_with("127.") || address.host == "::1";
}

std::optional<HttpResponse> refusal_of(const HttpHead& head, const HttpRequest& request,
                                       const WebAccess& access) {
  if (!names_this_server(host_without_port(head.host), access)) {
    return refused(403, Error("kheat web does not answer to that name",
                              "a name that it does not know may be another site's",
                              "open the address that it printed, or reach it through ssh -L"));
  }
  if (!head.origin.empty() && lower_case(head.origin) != "http://" + lower_case(head.host)) {
    return refused(403, Error("kheat web does not answer pages of other sites"));
  }
  const auto in_address = request.query.find("token");
  if (!is_secret(
          in_address != request.query.end() ? in_address->second : bearer_token(head.authorization),
          access.token)) {
    return refused(401,
                   Error("the token is missing or wrong", "each run of kheat web has a new one",
                         "open the address that it printed"));
  }
  if (head.method != "GET" && head.method != "HEAD") {
    return refused(405, Error("kheat web only reads"));
  }
  return std::nullopt;
}

}  // namespace kheat
