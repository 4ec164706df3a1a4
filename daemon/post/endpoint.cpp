#include "daemon/post/endpoint.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "common/error.h"
#include "common/privilege.h"
#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestToken = 8192;

std::string read_text_file(const std::string& path, std::size_t limit) {
  std::optional<std::string> content = read_file(path, limit);
  if (!content) throw Error("cannot read " + path, errno_text(errno));
  if (content->starts_with("\xef\xbb\xbf")) content->erase(0, 3);
  return std::move(*content);
}

// A pipe or a terminal would keep its reader waiting without end.
std::string regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error("cannot read " + path, "it is not a regular file");
  }
  return path;
}

bool has_header_name(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  return !name.empty() && name.size() < line.size() &&
         std::all_of(name.begin(), name.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

void check_header(std::string_view line, std::size_t number, const Endpoint& endpoint) {
  const auto refuse = [&](std::string_view why) {
    return Error("cannot use " + endpoint.headers_file, fmt::format("line {} {}", number, why));
  };
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; };
  if (!has_header_name(line) || line.find(':') + 1 == line.size() ||
      std::any_of(line.begin(), line.end(), is_control)) {
    throw refuse("is not of the form \"Name: value\"");
  }
  const std::string name = lower_case(line.substr(0, line.find(':')));
  if (name == "content-length" || name == "transfer-encoding") {
    throw refuse("sets a header that only kheatd can know");
  }
  if (name == "authorization" && !endpoint.token_file.empty()) {
    throw refuse("sets Authorization, and so does token_file");
  }
}

std::vector<std::string> read_token_header(const Endpoint& endpoint) {
  if (endpoint.token_file.empty()) return {};
  return {"Authorization: Bearer " + read_regular_token(endpoint.token_file)};
}

std::vector<std::string> read_headers_file(const Endpoint& endpoint) {
  std::vector<std::string> headers;
  if (endpoint.headers_file.empty()) return headers;
  const std::string content = read_regular_file(endpoint.headers_file, 4 * kLargestToken);
  std::size_t number = 0;
  for (const std::string_view whole : split(content, '\n')) {
    ++number;
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#')) continue;
    check_header(line, number, endpoint);
    headers.emplace_back(line);
  }
  return headers;
}

}  // namespace

std::string UrlParts::host() const {
  const bool is_ipv6 = address.starts_with('[');
  return lower_case(address.substr(0, is_ipv6 ? address.find(']') + 1 : address.find(':')));
}

std::optional<UrlParts> split_url(std::string_view url) {
  const std::size_t mark = url.find("://");
  if (mark == std::string_view::npos || printable(url) != url ||
      url.find(' ') != std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view after = url.substr(mark + 3);
  const std::string_view authority = after.substr(0, after.find_first_of("/?#"));
  const std::size_t at = authority.rfind('@');
  UrlParts parts{.scheme = lower_case(url.substr(0, mark)),
                 .address = std::string(authority.substr(at + 1)),
                 .rest = std::string(after.substr(authority.size())),
                 .has_login = at != std::string_view::npos};
  if (parts.address.empty()) return std::nullopt;
  return parts;
}

std::string address_of(const Endpoint& endpoint) {
  return split_url(endpoint.url).value_or(UrlParts{}).address;
}

std::string read_token(const std::string& path) {
  const std::string content = read_text_file(path, kLargestToken);
  const std::string_view token = trim(content);
  if (token.empty() ||
      !std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw Error("cannot use " + path, "it does not hold exactly one word",
                "put the token alone in the file");
  }
  return std::string(token);
}

std::string read_regular_token(const std::string& path) { return read_token(regular_file(path)); }

std::string read_regular_file(const std::string& path, std::size_t limit) {
  return read_text_file(regular_file(path), limit);
}

std::vector<std::string> read_headers(const Endpoint& endpoint) {
  std::vector<std::string> headers = read_token_header(endpoint);
  for (std::string& header : read_headers_file(endpoint)) headers.push_back(std::move(header));
  return headers;
}

std::string read_certificates(const Endpoint& endpoint) {
  if (endpoint.ca_file.empty()) return {};
  std::string content = read_regular_file(endpoint.ca_file, 1U << 20U);
  if (content.find("CERTIFICATE-----") == std::string::npos ||
      content.find('\0') != std::string::npos) {
    throw Error("cannot use " + endpoint.ca_file, "it holds no certificates in PEM");
  }
  return content;
}

bool warn_if_fails(std::vector<std::string>& warnings, std::string_view title, std::string_view fix,
                   const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const Error& error) {
    warnings.push_back(
        printable(fmt::format("{} cannot work: {}{}{}. {}", title, error.what(),
                              error.cause().empty() ? "" : ": ", error.cause(), fix)));
    return false;
  }
}

std::vector<std::string> endpoint_warnings(const Endpoint& endpoint, std::string_view title) {
  std::vector<std::string> warnings;
  warn_if_fails(warnings, title, "Add that user, or name another.",
                [&] { identity_of(endpoint.user); });
  const std::string_view mend_file = "Correct the file, or its path.";
  warn_if_fails(warnings, title, mend_file, [&] { read_token_header(endpoint); });
  warn_if_fails(warnings, title, mend_file, [&] { read_headers_file(endpoint); });
  if (warn_if_fails(warnings, title, mend_file, [&] { read_certificates(endpoint); }) &&
      !endpoint.ca_file.empty() && lower_case(endpoint.url).starts_with("http:")) {
    warnings.push_back(fmt::format(
        "{} sends in the clear, so its ca_file is not used. Start its url with https://.", title));
  }
  return warnings;
}

}  // namespace kheat
