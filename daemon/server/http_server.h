#pragma once

#include <memory>

#include "daemon/server/http_options.h"
#include "daemon/server/server.h"

namespace kheat {

class EventLoop;
class HttpRoutes;

// Serves one request on each connection.
class HttpServer : public Server {
 public:
  // Starts, moves or stops listening. Throws Error if it cannot, and then stays as it was.
  virtual void configure(const HttpOptions& options) = 0;
};

// It listens nowhere until it is configured.
std::shared_ptr<HttpServer> serve_http(EventLoop& loop, const HttpRoutes& routes);

}  // namespace kheat
