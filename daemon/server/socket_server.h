#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/server/server.h"

namespace kheat {

class EventLoop;
class QueryPool;

// Moves the bytes of clients' sessions. When it stops, it tells them why.
class SocketServer : public Server {
 public:
  // Makes the socket's file again if it has gone, as it does by itself every few seconds.
  virtual void check_file() = 0;
};

// Accepts clients on a Unix socket, which it removes when it stops. Throws Error if it cannot
// listen. `unreachable` hears each time that the file has gone and cannot be made again.
std::shared_ptr<SocketServer> serve_socket(EventLoop& loop, QueryPool& pool,
                                           const std::string& path,
                                           std::function<void(const Error&)> unreachable);

// Serves one client that is connected already, and stops the loop when that has gone.
std::shared_ptr<SocketServer> serve_one_client(EventLoop& loop, QueryPool& pool, UniqueFd client);

}  // namespace kheat
