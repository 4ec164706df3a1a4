#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/server/call.h"
#include "http/message.h"

namespace kheat {

// A call that came over HTTP, from a peer without privileges. It is answered once, by respond() or
// send(). A UsageError becomes status 400, and any other Error status 500.
class HttpCall : public Call {
 public:
  virtual void respond(std::string content_type, std::string body) = 0;
};

// Runs on the query pool, as a Router's handlers do.
using HttpHandler = std::function<void(const HttpRequest&, std::shared_ptr<HttpCall>)>;

}  // namespace kheat
