#include "client/web/web_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>

#include "client/web/page_fetcher.h"
#include "client/web/page_requests.h"
#include "common/error.h"
#include "http/listener.h"

namespace kheat {
namespace {

constexpr const char* kHtmlType = "text/html; charset=utf-8";
constexpr const char* kJsonType = "application/json";

// A template's name can be tens of kilobytes long, and a report may cross a slow tunnel. A browser
// that closes has given up, as it does when the reader zooms again.
constexpr HttpListener::Limits kBrowserLimits{
    .header_bytes = 256 * 1024, .time_for_transfer = 5 * kMinute, .half_open = 100 * kMillisecond};

// The address holds the token, so it must reach no cache and no other site.
HttpReply kept_private(HttpReply reply) {
  return [reply = std::move(reply)](HttpResponse response) {
    response.headers.insert(response.headers.end(),
                            {{"Cache-Control", "no-store"},
                             {"Referrer-Policy", "no-referrer"},
                             {"Content-Security-Policy", "frame-ancestors 'none'"},
                             {"Cross-Origin-Resource-Policy", "same-origin"}});
    reply(std::move(response));
  };
}

std::function<void()> route_page(const HttpRequest& request, PageFetcher& fetcher,
                                 const HttpReply& reply) {
  const auto fetch = [&](const std::string& part, const char* type) {
    return fetcher.fetch(page_request(part, request), {.content_type = type}, reply);
  };
  const std::string& path = request.path;
  try {
    if (path == "/") return fetch("page", kHtmlType);
    if (path == "/report") return fetch("report", kHtmlType);
    if (path == "/timeline" || path == "/profile" || path == "/code") {
      return fetch(path.substr(1), kJsonType);
    }
    reply(path == "/options" ? HttpResponse{200, page_options_json(), kJsonType}
                             : HttpResponse{404, "there is nothing here\n"});
  } catch (const Error& error) {
    reply({400, error.describe()});
  }
  return [] {};
}

}  // namespace

void serve_web(Invocation& invocation, const WebAccess& access,
               const std::function<void(std::uint16_t)>& listening) {
  boost::asio::io_context context(1);
  boost::asio::signal_set signals(context, SIGINT, SIGTERM, SIGHUP);
  signals.async_wait([&](auto, int) { context.stop(); });

  std::shared_ptr<HttpListener> listener;
  std::optional<PageFetcher> fetcher;
  const auto dispatch = [&](const HttpHead& head, HttpReply plain) -> std::function<void()> {
    const HttpReply reply = kept_private(std::move(plain));
    const HttpRequest request = parse_target(head.target);
    std::optional<HttpResponse> refusal = refusal_of(head, request, access);
    if (!refusal) return route_page(request, *fetcher, reply);
    reply(std::move(*refusal));
    return [] {};
  };
  listener = make_http_listener(context, kBrowserLimits, dispatch);
  if (const int failed = listener->listen(access.address)) {
    throw Error("cannot listen on " + describe(access.address), errno_text(failed),
                "choose another address with --listen, or leave that out for any free port");
  }
  listening(listener->port());
  fetcher.emplace(invocation);
  context.run();
}

}  // namespace kheat
