#pragma once

#include "daemon/model/health.h"

namespace kheat {

// Accepts connections on the event loop's thread, and never blocks. The loop holds a reference to
// the server, so the server runs until stop() even if its creator drops it.
class Server {
 public:
  virtual ~Server() = default;

  // Stops listening, and cancels every call.
  virtual void stop() = 0;

  // Any thread.
  virtual void report(Health& health) const = 0;
};

}  // namespace kheat
