#include "http/message.h"

#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url_view.hpp>

#include "common/text.h"

namespace kheat {
namespace {

namespace urls = boost::urls;

// Clients send "[", "|", raw UTF-8 and a "%" that starts no escape, which RFC 3986 forbids. This
// percent-encodes all but escapes and a query's syntax, so any target parses as a path and a query.
std::string as_strict_url(std::string_view target) {
  constexpr auto kKept = urls::unreserved_chars + urls::grammar::lut_chars("?&=+");
  std::string url;
  for (; !target.empty(); target.remove_prefix(1)) {
    const bool escape = target[0] == '%' && urls::make_pct_string_view(target.substr(0, 3));
    url += escape ? "%" : urls::encode(target.substr(0, 1), kKept);
  }
  return url;
}

}  // namespace

HttpRequest parse_target(std::string_view target) {
  const std::string text = as_strict_url(target);
  const urls::url_view url(text);
  HttpRequest request{.path = valid_utf8(url.path())};
  for (const urls::param& param : url.params({/*space_as_plus=*/true})) {
    const auto& [name, value] =
        request.parameters.emplace_back(valid_utf8(param.key), valid_utf8(param.value));
    request.query[name] = value;
  }
  return request;
}

std::string percent_encoded(std::string_view text) {
  return urls::encode(text, urls::unreserved_chars + urls::grammar::lut_chars(":/"));
}

std::string_view bearer_token(std::string_view authorization) {
  const std::vector<std::string_view> words = split_words(authorization);
  return words.size() == 2 && lower_case(words[0]) == "bearer" ? words[1] : std::string_view();
}

bool is_secret(std::string_view guess, std::string_view secret) {
  std::size_t difference = guess.size() ^ secret.size();
  for (std::size_t i = 0; i < guess.size(); ++i) {
    difference |= static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

}  // namespace kheat
