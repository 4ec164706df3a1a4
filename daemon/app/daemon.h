#pragma once

#include "daemon/app/config.h"

namespace kheat {

// Samples or replays, and serves, until SIGTERM or SIGINT. SIGHUP reloads the configuration.
// Call it before any thread is started. Throws Error if it cannot start.
void run_daemon(const Flags& flags);

}  // namespace kheat
