#pragma once

#include <optional>
#include <string>

#include "http/listen_address.h"
#include "http/message.h"

namespace kheat {

// Who may ask `kheat web`.
struct WebAccess {
  std::string token;
  ListenAddress address;
  std::string host_name;  // this machine's
};

// 128 random bits, in hex.
std::string new_token();

bool is_loopback(const ListenAddress& address);

// Nothing if the request may be served. A page of another site cannot learn the token, and neither
// can it have a name of its own resolve to this server, since Host would give that name away. Any
// port will do in Host, as an SSH tunnel may end on another.
std::optional<HttpResponse> refusal_of(const HttpHead& head, const HttpRequest& request,
                                       const WebAccess& access);

}  // namespace kheat
