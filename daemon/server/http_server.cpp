#include "daemon/server/http_server.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <mutex>

#include "common/unique_fd.h"
#include "daemon/server/event_loop.h"
#include "daemon/server/http_routes.h"

namespace kheat {
namespace {

namespace http = boost::beast::http;
using Tcp = boost::asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kMostHttpConnections = 2 * HttpRoutes::kMostCallsOfAPath;
constexpr std::uint32_t kLongestHttpHeader = 8192;
// The time that a client has to send its request, and again to read the response.
constexpr Nanos kTimeForTransfer = 10 * kSecond;

struct HttpExchange {
  explicit HttpExchange(boost::asio::io_context& context) : socket(context), timer(context) {}

  Tcp::socket socket;
  boost::asio::steady_timer timer;
  boost::beast::flat_buffer input;
  http::request_parser<http::empty_body> parser;
  http::response<http::string_body> response;
  std::function<void()> cancel;  // set while a handler has the request
  bool head_only = false;
  bool awaits_hangup = false;
};

using HttpExchangePtr = std::shared_ptr<HttpExchange>;

std::string_view plain_view(boost::beast::string_view text) { return {text.data(), text.size()}; }

class HttpListener final : public HttpServer, public std::enable_shared_from_this<HttpListener> {
 public:
  HttpListener(EventLoop& loop, const HttpRoutes& routes)
      : loop_(loop), routes_(routes), acceptor_(loop.context()) {}

  void configure(const HttpOptions& options) override {
    if (options.listen != options_.listen) {
      // listen_on() closes the old address first, since the new one may use the same port.
      if (const error_code failed = listen_on(options.listen)) {
        listen_on(options_.listen);
        throw Error("cannot listen on " + describe(*options.listen), errno_text(failed.value()),
                    "choose another address for http.listen");
      }
    }
    options_ = options;
  }

  void stop() override {
    listen_on(std::nullopt);
    while (!exchanges_.empty()) close(HttpExchangePtr(exchanges_.front()));
  }

  void restart() {
    while (!exchanges_.empty()) close(HttpExchangePtr(exchanges_.front()));
    if (!acceptor_.is_open()) return;
    acceptor_.cancel();
    await_connection();
  }

  void report(Health& health) const override {
    const std::lock_guard lock(mutex_);
    if (url_.empty()) {
      health.features.push_back({"http", false, "not configured, so /metrics is not served",
                                 "set listen under [http], and reload"});
      return;
    }
    health.features.push_back({"http", true, "listening on " + url_});
    health.counters["http.requests"] = requests_;
    health.counters["http.connections_dropped"] = dropped_;
  }

 private:
  error_code listen_on(const std::optional<ListenAddress>& address) {
    error_code failed;
    acceptor_.close(failed);
    set_url({});
    if (!address) return {};
    const Tcp::endpoint endpoint(boost::asio::ip::make_address(address->host), address->port);
    const int fd =
        socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) return {errno, boost::system::system_category()};
    acceptor_.assign(endpoint.protocol(), fd, failed);
    if (!failed) acceptor_.set_option(Tcp::acceptor::reuse_address(true), failed);
    if (!failed) acceptor_.bind(endpoint, failed);
    if (!failed) acceptor_.listen(Tcp::acceptor::max_listen_connections, failed);
    if (failed) return failed;
    set_url("http://" + describe({address->host, acceptor_.local_endpoint().port()}));
    await_connection();
    return {};
  }

  void set_url(std::string url) {
    const std::lock_guard lock(mutex_);
    url_ = std::move(url);
  }

  void await_connection() {
    acceptor_.async_wait(Tcp::acceptor::wait_read, [self = shared_from_this()](error_code error) {
      if (!error && self->acceptor_.is_open()) self->accept();
    });
  }

  void accept() {
    UniqueFd connection(
        accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection && errno != EAGAIN && errno != ECONNABORTED) {
      ++dropped_;
      loop_.after(100 * kMillisecond, [self = shared_from_this()] { self->await_connection(); });
      return;
    }
    await_connection();
    if (!connection || !make_room()) return;
    auto exchange = std::make_shared<HttpExchange>(loop_.context());
    error_code failed;
    exchange->socket.assign(acceptor_.local_endpoint().protocol(), connection.get(), failed);
    if (failed) return;
    connection.release();
    exchanges_.push_back(exchange);
    read(exchange);
  }

  // At the limit, closes the oldest connection that no handler is working on, so that idle
  // connections cannot shut out a scrape. False if there is none.
  bool make_room() {
    if (exchanges_.size() < kMostHttpConnections) return true;
    ++dropped_;
    const auto idle = std::find_if(exchanges_.begin(), exchanges_.end(),
                                   [](const HttpExchangePtr& it) { return !it->cancel; });
    if (idle == exchanges_.end()) return false;
    close(HttpExchangePtr(*idle));
    return true;
  }

  void after(const HttpExchangePtr& exchange, Nanos delay, std::function<void()> work) {
    exchange->timer.expires_after(delay);
    exchange->timer.async_wait([self = shared_from_this(), exchange, work = std::move(work),
                                due = exchange->timer.expiry()](error_code error) {
      if (!error && exchange->socket.is_open() && exchange->timer.expiry() == due) work();
    });
  }

  void limit_transfer(const HttpExchangePtr& exchange) {
    after(exchange, kTimeForTransfer, [this, exchange] {
      ++dropped_;
      close(exchange);
    });
  }

  void read(const HttpExchangePtr& exchange) {
    limit_transfer(exchange);
    exchange->parser.header_limit(kLongestHttpHeader);
    http::async_read_header(exchange->socket, exchange->input, exchange->parser,
                            [self = shared_from_this(), exchange](error_code error, std::size_t) {
                              if (exchange->socket.is_open()) self->dispatch(exchange, error);
                            });
  }

  void dispatch(const HttpExchangePtr& exchange, error_code error) {
    if (error == http::error::end_of_stream) return close(exchange);
    ++requests_;
    if (error == http::error::header_limit) {
      return write(exchange, {431, "the header is too long\n"});
    }
    if (error == http::error::body_limit) return write(exchange, {413, "kheatd takes no body\n"});
    if (error) return write(exchange, {400, "that is not an HTTP request\n"});

    const auto& request = exchange->parser.get();
    exchange->head_only = request.method() == http::verb::head;
    exchange->cancel =
        routes_.dispatch({plain_view(request.method_string()), plain_view(request.target()),
                          plain_view(request[http::field::authorization])},
                         options_, [this, weak = std::weak_ptr(exchange)](HttpResponse response) {
                           loop_.post([this, weak, response = std::move(response)]() mutable {
                             const HttpExchangePtr waiting = weak.lock();
                             if (waiting && waiting->socket.is_open()) {
                               write(waiting, std::move(response));
                             }
                           });
                         });
    // Waits before taking end of input as a hang-up: some clients shut down their sending side
    // right after the request, and still want the answer.
    after(exchange, 2 * kSecond, [this, exchange] { await_hangup(exchange); });
  }

  // Discards input until the client closes, and then closes too. Closing with input unread would
  // reset the connection, and could cost the client its response.
  void await_hangup(const HttpExchangePtr& exchange) {
    if (std::exchange(exchange->awaits_hangup, true)) return;
    exchange->input.clear();
    exchange->socket.async_read_some(
        exchange->input.prepare(4096),
        [self = shared_from_this(), exchange](error_code error, std::size_t) {
          exchange->awaits_hangup = false;
          error ? self->close(exchange) : self->await_hangup(exchange);
        });
  }

  void write(const HttpExchangePtr& exchange, HttpResponse answer) {
    exchange->cancel = nullptr;
    limit_transfer(exchange);
    http::response<http::string_body>& response = exchange->response;
    response.result(answer.status);
    response.keep_alive(false);
    response.set(http::field::content_type, answer.content_type);
    response.set("X-Content-Type-Options", "nosniff");
    if (answer.status == 401) response.set(http::field::www_authenticate, "Bearer");
    if (answer.status == 405) response.set(http::field::allow, "GET, HEAD");
    response.content_length(answer.body.size());
    if (!exchange->head_only) response.body() = std::move(answer.body);
    http::async_write(exchange->socket, response,
                      [self = shared_from_this(), exchange](error_code error, std::size_t) {
                        exchange->socket.shutdown(Tcp::socket::shutdown_send, error);
                        self->await_hangup(exchange);
                      });
  }

  void close(const HttpExchangePtr& exchange) {
    if (exchange->cancel) std::exchange(exchange->cancel, nullptr)();
    exchange->timer.cancel();
    error_code ignored;
    exchange->socket.close(ignored);
    exchanges_.remove(exchange);
  }

  EventLoop& loop_;
  const HttpRoutes& routes_;
  HttpOptions options_;
  Tcp::acceptor acceptor_;
  std::list<HttpExchangePtr> exchanges_;  // oldest first

  mutable std::mutex mutex_;
  std::string url_;
  std::atomic<std::uint64_t> requests_ = 0, dropped_ = 0;
};

}  // namespace

std::shared_ptr<HttpServer> serve_http(EventLoop& loop, const HttpRoutes& routes) {
  auto listener = std::make_shared<HttpListener>(loop, routes);
  loop.after_out_of_memory([listener] { listener->restart(); });
  return listener;
}

}  // namespace kheat
