#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/server/http_call.h"
#include "daemon/server/http_options.h"

namespace kheat {

// Authorizes HTTP requests and routes them to handlers by path. It does no I/O. Filled before the
// server starts.
class HttpRoutes {
 public:
  // Half of the server's connections, so that profiles cannot shut out /metrics.
  static constexpr int kMostCallsOfAPath = 32;

  explicit HttpRoutes(Router& pool) : pool_(pool) {}

  void add(const std::string& path, HttpHandler handler) {
    handlers_[path] = std::make_shared<const HttpHandler>(std::move(handler));
  }
  void clear() { handlers_.clear(); }

  // Replies with an error at once, or posts the path's handler to the pool. Returns a function that
  // cancels the call; `reply` is not called after that.
  std::function<void()> dispatch(const HttpHead& head, const HttpOptions& options,
                                 HttpReply reply) const;

 private:
  Router& pool_;
  // Each open call holds a reference to its handler, so use_count() counts a path's open calls.
  std::map<std::string, std::shared_ptr<const HttpHandler>> handlers_;
};

}  // namespace kheat
