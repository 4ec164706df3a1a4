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
  // Starts, moves or stops listening. Throws Error if it cannot, and keeps the previous options.
  virtual void configure(const HttpOptions& options) = 0;
};

// The server does not listen until configure() gives it an address.
std::shared_ptr<HttpServer> serve_http(EventLoop& loop, const HttpRoutes& routes);

}  // namespace kheat
