#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"

// A server that kheatd sends to, and the files that go with it. Functions that read a file or look
// up a user may block. Their errors never quote a file's content.
namespace kheat {

struct Endpoint {
  std::string url;  // may hold secrets, so only address_of() is ever shown
  std::string token_file;
  std::string headers_file;
  std::string ca_file;
  std::string user = "nobody";  // whom the sending process runs as
  Nanos timeout = 10 * kSecond;

  bool operator==(const Endpoint&) const = default;
};

struct UrlParts {
  std::string scheme;   // in lower case
  std::string address;  // the host, and the port if it is given
  std::string rest;     // the path and the query
  bool has_login = false;

  // In lower case, without the port.
  std::string host() const;
};

// Nothing unless `url` is one word of the form SCHEME://HOST...
std::optional<UrlParts> split_url(std::string_view url);

// The host and port of the endpoint's URL: the part that may be shown.
std::string address_of(const Endpoint& endpoint);

// The one word in a file.
std::string read_token(const std::string& path);

// The same, but only from a regular file.
std::string read_regular_token(const std::string& path);

// The text of a regular file, without a byte order mark.
std::string read_regular_file(const std::string& path, std::size_t limit);

// "Name: value" for each line of the headers_file, and for the token in the token_file.
std::vector<std::string> read_headers(const Endpoint& endpoint);

// The content of the ca_file; empty if there is none.
std::string read_certificates(const Endpoint& endpoint);

// Runs `check`. If it throws an Error, adds "TITLE cannot work: WHY. FIX" and returns false.
bool warn_if_fails(std::vector<std::string>& warnings, std::string_view title, std::string_view fix,
                   const std::function<void()>& check);

// Why the endpoint cannot work as it is configured, each with its fix. `title` starts each warning,
// as in "Sink pager". It sends nothing.
std::vector<std::string> endpoint_warnings(const Endpoint& endpoint, std::string_view title);

}  // namespace kheat
