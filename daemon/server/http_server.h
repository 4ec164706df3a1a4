#pragma once

#include <cstddef>
#include <memory>

#include "common/time.h"
#include "daemon/model/health.h"
#include "daemon/server/http_options.h"

namespace kheat {

class EventLoop;
class HttpRoutes;

struct HttpLimits {
  std::size_t connections = 32;
  std::uint32_t header_bytes = 8192;
  Nanos transfer = 10 * kSecond;  // to send a request, and again to read the response
};

// Serves one request on each connection. It lives on the event loop's thread. report() may be
// called from any thread.
class HttpServer {
 public:
  HttpServer(EventLoop& loop, const HttpRoutes& routes, HttpLimits limits = {});
  ~HttpServer();

  // Starts, moves or stops listening. Throws Error if it cannot, and then stays as it was.
  void configure(const HttpOptions& options);

  // Stops listening, and cancels every request.
  void stop();

  void report(Health& health) const;

 private:
  class Listener;
  std::shared_ptr<Listener> listener_;
};

}  // namespace kheat
