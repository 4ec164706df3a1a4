#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "common/time.h"
#include "daemon/model/health.h"

namespace kheat {

class EventLoop;
class QueryPool;

struct SocketLimits {
  std::size_t clients = 512;           // and no more than half of the descriptors
  std::size_t clients_per_user = 128;  // root aside
  // For all clients together. Above it, those who hold most and read nothing are dropped.
  std::size_t buffered_bytes = 32U << 20U;
  Nanos handshake = 10 * kSecond;
};

// Accepts clients on a Unix socket and moves their sessions' bytes. It lives on the event loop's
// thread and never waits for a client. report() may be called from any thread.
class SocketServer {
 public:
  // Throws Error if it cannot listen.
  SocketServer(EventLoop& loop, QueryPool& pool, const std::string& path, SocketLimits limits = {});
  ~SocketServer();

  // Cancels every call, tells the clients why, and removes the socket.
  void stop();

  void report(Health& health) const;

 private:
  class Listener;
  std::shared_ptr<Listener> listener_;
};

}  // namespace kheat
