#include "daemon/post/secrets.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "common/text.h"
#include "daemon/post/endpoint.h"

namespace kheat {
namespace {

constexpr std::size_t kShortestSecret = 4;
constexpr std::size_t kShownMessage = 250;

}  // namespace

void Secrets::add(std::string_view secret) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0; };
  for (const auto* start = secret.begin(); start != secret.end();) {
    const auto* end = std::find_if_not(start, secret.end(), in_word);
    if (const std::string_view word(start, end); word.size() >= kShortestSecret) {
      words_.emplace_back(word);
    }
    start = std::find_if(end, secret.end(), in_word);
  }
}

void Secrets::add_whole(std::string_view secret) {
  add(secret);
  if (!secret.empty()) words_.emplace_back(secret);
}

void Secrets::add_url(std::string_view url) {
  const UrlParts parts = split_url(url).value_or(UrlParts{});
  has_login_ = has_login_ || parts.has_login;
  const std::string_view rest = parts.rest;
  const std::string_view path = rest.substr(0, rest.find('?'));
  add(path);
  for (const std::string_view parameter : split(rest.substr(path.size()), '&')) {
    // A lone token in base64 ends in "=", and is not a name.
    const std::size_t equals = parameter.substr(0, parameter.find_last_not_of('=')).find('=');
    add(parameter.substr(equals + 1));
  }
  // A server may also repeat "%3Dabc" as "=abc".
  for (std::size_t at = 0; (at = rest.find('%', at)) != std::string_view::npos; ++at) {
    const std::string_view after = rest.substr(std::min(at + 3, rest.size()));
    add(after.substr(0, after.find_first_of("%&/?")));
  }
}

std::string Secrets::mask(std::string_view message) const {
  if (has_login_) return {};
  std::string masked(message);
  for (const std::string& word : words_) {
    for (std::size_t at = 0; (at = message.find(word, at)) != std::string_view::npos; ++at) {
      masked.replace(at, word.size(), word.size(), '*');
    }
  }
  const std::string line = fmt::format("{}", fmt::join(split_words(masked), " "));
  std::size_t end = 0;
  while (end < std::min(line.size(), kShownMessage)) {
    end += first_code_point(std::string_view(line).substr(end)).bytes;
  }
  return printable(line.substr(0, end));
}

}  // namespace kheat
