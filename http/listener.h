#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "common/time.h"
#include "http/listen_address.h"
#include "http/message.h"

namespace boost::asio {
class io_context;
}

namespace kheat {

// Takes HTTP connections, and serves one request without a body on each. It never blocks. All but
// the counters are for the thread that runs its context.
class HttpListener {
 public:
  struct Limits {
    std::size_t connections = 64;
    std::uint32_t header_bytes = 8192;
    // The time that a client has to send its request, and again to read the response.
    Nanos time_for_transfer = 10 * kSecond;
    // For this long after a request, the end of the client's input is not taken for a hang-up.
    Nanos half_open = 2 * kSecond;
  };

  // Replies now or later. Returns a function that cancels the request, for when the client hangs
  // up; the reply must not be called after that.
  using Dispatch = std::function<std::function<void()>(const HttpHead&, HttpReply)>;

  virtual ~HttpListener() = default;

  // Closes the old address, and opens the new one if there is one. Returns 0, or an errno value.
  virtual int listen(const std::optional<ListenAddress>& address) = 0;
  // The port that listen() opened, which the kernel chooses if it was given 0.
  virtual std::uint16_t port() const = 0;

  // Closes every connection, and waits anew for more.
  virtual void drop_clients() = 0;

  virtual std::uint64_t requests() const = 0;
  virtual std::uint64_t dropped() const = 0;  // connections that were closed at a limit
};

std::shared_ptr<HttpListener> make_http_listener(boost::asio::io_context& context,
                                                 const HttpListener::Limits& limits,
                                                 HttpListener::Dispatch dispatch);

}  // namespace kheat
