#include "daemon/push/otlp_http.h"

#include <algorithm>

#include "common/text.h"
#include "kheat/v1/otlp.pb.h"

namespace kheat {
namespace {

// The specification allows a retry after 429, 502, 503 and 504, and when no answer has come.
OtlpReply::Kind kind_of_otlp_failure(int status) {
  using Kind = OtlpReply::Kind;
  const auto is_one_of = [status](std::initializer_list<int> some) {
    return std::ranges::count(some, status) != 0;
  };
  if (is_one_of({0, 429, 502, 503, 504})) return Kind::retry;
  if (status < 400 || is_one_of({401, 403, 404, 405, 407, 408, 415, 501})) {
    return Kind::wrong_endpoint;
  }
  return status == 413 ? Kind::too_large : Kind::refused;
}

// A dashboard or a login page may answer 200 at any path.
bool is_web_page(std::string_view response) {
  const std::string text = lower_case(trim(response));
  return text.starts_with("<!doctype html") || text.starts_with("<html");
}

}  // namespace

std::string otlp_profiles_url(const std::string& url) {
  const std::size_t query = std::min(url.find_first_of("?#"), url.size());
  std::string base = url.substr(0, query);
  while (base.ends_with('/')) base.pop_back();
  const bool is_whole = split_url(base).value_or(UrlParts{}).rest.ends_with("/profiles");
  return base + (is_whole ? "" : "/v1development/profiles") + url.substr(query);
}

PostRequest otlp_request(const Endpoint& endpoint, std::string gzipped) {
  return {otlp_profiles_url(endpoint.url),
          {"Content-Type: application/x-protobuf", "Content-Encoding: gzip"},
          std::move(gzipped)};
}

OtlpReply read_otlp_reply(PostOutcome outcome) {
  if (!outcome.failure && is_web_page(outcome.response)) {
    return {.kind = OtlpReply::Kind::wrong_endpoint,
            .reason = "the server answered with a web page, so it is no OTLP receiver"};
  }
  if (!outcome.failure) {
    // Only the start of a long response is kept. The count comes first, so it is read even then.
    otlp::Response response;
    static_cast<void>(response.ParsePartialFromString(outcome.response));
    const otlp::PartialSuccess& partial = response.partial_success();
    return {.reason = outcome.secrets.mask(partial.message()),
            .rejected_profiles =
                static_cast<std::uint64_t>(std::max<std::int64_t>(partial.rejected_profiles(), 0))};
  }
  if (otlp::Failure failure;
      failure.ParseFromString(outcome.response) && !failure.message().empty()) {
    outcome.explain(failure.message());
  }
  return {.kind = kind_of_otlp_failure(outcome.status),
          .reason = outcome.failure->reason,
          .retry_after = outcome.failure->retry_after,
          .server_failed = outcome.status >= 500};
}

}  // namespace kheat
