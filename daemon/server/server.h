#pragma once

#include "daemon/model/health.h"

namespace kheat {

// Takes connections on the event loop's thread, and never waits for one. The loop shares its
// ownership, so it serves until stop().
class Server {
 public:
  virtual ~Server() = default;

  // Stops listening, and cancels every call.
  virtual void stop() = 0;

  // Any thread.
  virtual void report(Health& health) const = 0;
};

}  // namespace kheat
