#include "daemon/post/post.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/error.h"
#include "common/text.h"
#include "daemon/post/exchange.h"
#include "daemon/post/protocol.h"

namespace kheat {
namespace {

std::string header_name(std::string_view header) {
  return lower_case(header.substr(0, header.find(':')));
}

std::string http_fields(const Endpoint& endpoint, const PostRequest& request, Secrets& secrets) {
  std::string fields;
  add_post_field(fields, post_protocol::kUrl, request.url.empty() ? endpoint.url : request.url);
  secrets.add_url(endpoint.url);
  secrets.add(request.secret);
  const std::vector<std::string> configured = read_headers(endpoint);
  for (const std::string& header : configured) {
    add_post_field(fields, post_protocol::kHeader, header);
    secrets.add(header.substr(header.find(':')));
  }
  for (const std::string& header : request.headers) {
    const auto overrides = [&](const auto& it) { return header_name(it) == header_name(header); };
    if (std::any_of(configured.begin(), configured.end(), overrides)) continue;
    add_post_field(fields, post_protocol::kHeader, header);
  }
  return fields;
}

PostFailure::Kind kind_of_http_failure(const ServerAnswer& answer) {
  const int status = answer.status;
  if (answer.retry_after > 0ns || status >= 500 || status == 408 || status == 429) {
    return PostFailure::Kind::passing;
  }
  const bool about_the_body = status == 400 || status == 413 || status == 415 || status == 422;
  return about_the_body ? PostFailure::Kind::rejected : PostFailure::Kind::refused;
}

bool is_plain_text(std::string_view response) {
  const auto is_binary = [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; };
  return !trim(response).starts_with('<') &&
         std::none_of(response.begin(), response.end(), is_binary);
}

}  // namespace

PostFailure failure_from(const Error& error) {
  return {error.what() + (error.cause().empty() ? "" : ": " + error.cause())};
}

void PostOutcome::explain(std::string_view message) {
  if (!failure || status == 0) return;
  failure->reason = fmt::format("the server answered HTTP {}", status);
  if (status >= 300 && status < 400) {
    failure->reason += ", and redirects are not followed";
  } else if (const std::string shown = secrets.mask(message); !shown.empty()) {
    failure->reason += ": " + shown;
  }
}

PostOutcome post(const Endpoint& endpoint, const PostRequest& request, int stop) {
  PostOutcome outcome;
  try {
    const ServerAnswer answer =
        run_kheat_post(endpoint, http_fields(endpoint, request, outcome.secrets), request.body,
                       proxy_environment(), stop);
    outcome.status = answer.status;
    outcome.response = answer.body;
    if (answer.status >= 200 && answer.status < 300) return outcome;
    outcome.failure = {"the server's answer has no status", kind_of_http_failure(answer),
                       answer.retry_after};
    outcome.explain(is_plain_text(answer.body) ? answer.body : "");
  } catch (const Error& error) {
    outcome.failure = failure_from(error);
  }
  return outcome;
}

std::vector<std::string> proxy_environment() {
  std::vector<std::string> environment;
  for (const char* name : {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                           "no_proxy", "NO_PROXY"}) {
    if (const char* value = secure_getenv(name)) {
      environment.push_back(fmt::format("{}={}", name, value));
    }
  }
  return environment;
}

}  // namespace kheat
