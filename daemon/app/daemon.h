#pragma once

#include "common/unique_fd.h"
#include "daemon/config/config.h"

namespace kheat {

// What sets apart a daemon that serves one run of kheat.
struct PrivateUse {
  UniqueFd client;               // takes the socket's place; the daemon stops when it hangs up
  bool temporary_state = false;  // the daemon makes its state directory, and removes it
};

// Samples or replays, and serves, until SIGTERM or SIGINT. SIGHUP reloads the configuration.
// Call it before any thread is started. Throws Error if it cannot start, or cannot go on.
void run_daemon(const Flags& flags, PrivateUse use);

}  // namespace kheat
