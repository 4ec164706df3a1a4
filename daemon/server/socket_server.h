#pragma once

#include <memory>
#include <string>

#include "daemon/server/server.h"

namespace kheat {

class EventLoop;
class QueryPool;

// Accepts clients on a Unix socket and moves their sessions' bytes. When it stops, it tells them
// why and removes the socket. Throws Error if it cannot listen.
std::shared_ptr<Server> serve_socket(EventLoop& loop, QueryPool& pool, const std::string& path);

}  // namespace kheat
