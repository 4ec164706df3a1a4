#include "http/listener.h"

#include <algorithm>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>

#include "common/unique_fd.h"

namespace kheat {
namespace {

namespace http = boost::beast::http;
using Tcp = boost::asio::ip::tcp;
using boost::system::error_code;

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

class BeastListener final : public HttpListener,
                            public std::enable_shared_from_this<BeastListener> {
 public:
  BeastListener(boost::asio::io_context& context, const Limits& limits, Dispatch dispatch)
      : context_(context),
        limits_(limits),
        dispatch_(std::move(dispatch)),
        acceptor_(context),
        pause_(context) {}

  int listen(const std::optional<ListenAddress>& address) override {
    error_code failed;
    acceptor_.close(failed);
    if (!address) return 0;
    const Tcp::endpoint endpoint(boost::asio::ip::make_address(address->host), address->port);
    const int fd =
        socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) return errno;
    acceptor_.assign(endpoint.protocol(), fd, failed);
    if (!failed) acceptor_.set_option(Tcp::acceptor::reuse_address(true), failed);
    if (!failed) acceptor_.bind(endpoint, failed);
    if (!failed) acceptor_.listen(Tcp::acceptor::max_listen_connections, failed);
    if (!failed) await_connection();
    return failed.value();
  }

  std::uint16_t port() const override { return acceptor_.local_endpoint().port(); }

  void drop_clients() override {
    while (!exchanges_.empty()) close(HttpExchangePtr(exchanges_.front()));
    if (!acceptor_.is_open()) return;
    acceptor_.cancel();
    await_connection();
  }

  std::uint64_t requests() const override { return requests_; }
  std::uint64_t dropped() const override { return dropped_; }

 private:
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
      pause_.expires_after(100 * kMillisecond);
      pause_.async_wait([self = shared_from_this()](error_code error) {
        if (!error) self->await_connection();
      });
      return;
    }
    await_connection();
    if (!connection || !make_room()) return;
    auto exchange = std::make_shared<HttpExchange>(context_);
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
    if (exchanges_.size() < limits_.connections) return true;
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
    after(exchange, limits_.time_for_transfer, [this, exchange] {
      ++dropped_;
      close(exchange);
    });
  }

  void read(const HttpExchangePtr& exchange) {
    limit_transfer(exchange);
    exchange->parser.header_limit(limits_.header_bytes);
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
    if (error == http::error::body_limit) return write(exchange, {413, "send no body\n"});
    if (error) return write(exchange, {400, "that is not an HTTP request\n"});

    const auto& request = exchange->parser.get();
    exchange->head_only = request.method() == http::verb::head;
    const HttpHead head{plain_view(request.method_string()), plain_view(request.target()),
                        plain_view(request[http::field::authorization]),
                        plain_view(request[http::field::host]),
                        plain_view(request[http::field::origin])};
    exchange->cancel =
        dispatch_(head, [this, weak = std::weak_ptr(exchange)](HttpResponse response) {
          boost::asio::post(context_, [this, weak, response = std::move(response)]() mutable {
            const HttpExchangePtr waiting = weak.lock();
            if (waiting && waiting->socket.is_open()) write(waiting, std::move(response));
          });
        });
    // Waits before taking end of input as a hang-up: some clients shut down their sending side
    // right after the request, and still want the answer.
    after(exchange, limits_.half_open, [this, exchange] { await_hangup(exchange); });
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
    for (const auto& [name, value] : answer.headers) response.set(name, value);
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

  boost::asio::io_context& context_;
  const Limits limits_;
  const Dispatch dispatch_;
  Tcp::acceptor acceptor_;
  boost::asio::steady_timer pause_;
  std::list<HttpExchangePtr> exchanges_;  // oldest first
  std::atomic<std::uint64_t> requests_ = 0, dropped_ = 0;
};

}  // namespace

std::shared_ptr<HttpListener> make_http_listener(boost::asio::io_context& context,
                                                 const HttpListener::Limits& limits,
                                                 HttpListener::Dispatch dispatch) {
  return std::make_shared<BeastListener>(context, limits, std::move(dispatch));
}

}  // namespace kheat
