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

// Does the socket I/O for each client's PeerSession. When it stops, it tells the clients why.
class SocketServer : public Server {
 public:
  // Makes the socket's file again if it has gone. The server also calls this every few seconds.
  virtual void check_file() = 0;
};

// Accepts clients on a Unix socket, which it removes when it stops. Throws Error if it cannot
// listen. Calls `unreachable` whenever the file has gone and cannot be made again.
std::shared_ptr<SocketServer> serve_socket(EventLoop& loop, QueryPool& pool,
                                           const std::string& path,
                                           std::function<void(const Error&)> unreachable);

// Serves one client that is already connected, and stops the loop when that client leaves.
std::shared_ptr<SocketServer> serve_one_client(EventLoop& loop, QueryPool& pool, UniqueFd client);

}  // namespace kheat
