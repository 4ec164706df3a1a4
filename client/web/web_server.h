#pragma once

#include <cstdint>
#include <functional>

#include "client/web/access.h"

namespace kheat {

class Invocation;

// Serves the page and its data from the invocation's daemon, until SIGINT, SIGTERM or SIGHUP.
// `listening` is called with the port before any request is read, and before any thread starts.
// Throws Error if it cannot listen.
void serve_web(Invocation& invocation, const WebAccess& access,
               const std::function<void(std::uint16_t)>& listening);

}  // namespace kheat
