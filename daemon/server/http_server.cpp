#include "daemon/server/http_server.h"

#include <mutex>

#include "daemon/server/event_loop.h"
#include "daemon/server/http_routes.h"
#include "http/listener.h"

namespace kheat {
namespace {

class RoutedHttpServer final : public HttpServer {
 public:
  RoutedHttpServer(EventLoop& loop, const HttpRoutes& routes)
      : listener_(make_http_listener(
            loop.context(), {.connections = std::size_t{2} * HttpRoutes::kMostCallsOfAPath},
            [this, &routes](const HttpHead& head, HttpReply reply) {
              return routes.dispatch(head, options_, std::move(reply));
            })) {
    loop.after_out_of_memory([listener = listener_] { listener->drop_clients(); });
  }

  void configure(const HttpOptions& options) override {
    if (options.listen && options.listen != options_.listen) {
      // The old address is closed first, since the new one may use the same port.
      if (const int failed = listen_on(options.listen)) {
        listen_on(options_.listen);
        throw Error("cannot listen on " + describe(*options.listen), errno_text(failed),
                    "choose another address for http.listen");
      }
    }
    if (!options.listen) listen_on(std::nullopt);
    options_ = options;
  }

  void stop() override {
    listen_on(std::nullopt);
    listener_->drop_clients();
  }

  void report(Health& health) const override {
    const std::lock_guard lock(mutex_);
    if (url_.empty()) {
      health.features.push_back({"http", false, "not configured, so /metrics is not served",
                                 "set listen under [http], and reload"});
      return;
    }
    health.features.push_back({"http", true, "listening on " + url_});
    health.counters["http.requests"] = listener_->requests();
    health.counters["http.connections_dropped"] = listener_->dropped();
  }

 private:
  int listen_on(const std::optional<ListenAddress>& address) {
    const int failed = listener_->listen(address);
    const std::lock_guard lock(mutex_);
    url_ = address && failed == 0 ? "http://" + describe({address->host, listener_->port()}) : "";
    return failed;
  }

  HttpOptions options_;
  const std::shared_ptr<HttpListener> listener_;
  mutable std::mutex mutex_;
  std::string url_;
};

}  // namespace

std::shared_ptr<HttpServer> serve_http(EventLoop& loop, const HttpRoutes& routes) {
  return std::make_shared<RoutedHttpServer>(loop, routes);
}

}  // namespace kheat
