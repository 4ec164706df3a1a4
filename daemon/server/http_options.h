#pragma once

#include <optional>
#include <string>

#include "http/listen_address.h"

namespace kheat {

// The [http] section of the configuration.
struct HttpOptions {
  std::optional<ListenAddress> listen;  // nothing: HTTP is off
  std::string token;                    // empty: requests need no token
  bool pprof = false;
};

}  // namespace kheat
