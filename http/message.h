#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// HTTP requests and responses as plain values, for kheatd and for `kheat web`.
namespace kheat {

// A request as it came. A header that was not sent is empty.
struct HttpHead {
  std::string_view method;
  std::string_view target;
  std::string_view authorization;
  std::string_view host;
  std::string_view origin;
};

// A request's target, decoded into valid UTF-8.
struct HttpRequest {
  std::string path;
  std::map<std::string, std::string> query;                     // the last value of each name
  std::vector<std::pair<std::string, std::string>> parameters;  // every one, in order
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;  // further ones
};

// Called at most once, from any thread.
using HttpReply = std::function<void(HttpResponse)>;

// Any text is a target.
HttpRequest parse_target(std::string_view target);

// Text as the value of a parameter in a URL.
std::string percent_encoded(std::string_view text);

// The token of "Bearer TOKEN". Empty for any other value of the Authorization header.
std::string_view bearer_token(std::string_view authorization);

// Takes constant time, so that timing does not reveal how much of a guess is right. The secret must
// not be empty.
bool is_secret(std::string_view guess, std::string_view secret);

}  // namespace kheat
