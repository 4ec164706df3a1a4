#include "daemon/post/mail.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/host.h"
#include "daemon/post/exchange.h"
#include "daemon/post/protocol.h"

namespace kheat {
namespace {

// libcurl greets the server with the URL's path. Without one it cuts the host's name at the first
// dot, and some servers refuse a name that is not fully qualified.
std::string with_greeting_name(std::string url) {
  const std::string path = split_url(url).value_or(UrlParts{}).rest;
  const std::string host = this_host().name;
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.'; };
  if (path.size() > 1) return url;
  if (path.empty()) url += '/';
  return url + (std::all_of(host.begin(), host.end(), fits) ? host : "localhost");
}

std::string mail_fields(const Endpoint& endpoint, const MailOptions& options, Secrets& secrets) {
  std::string fields;
  add_post_field(fields, post_protocol::kUrl, with_greeting_name(endpoint.url));
  add_post_field(fields, post_protocol::kSender, options.from.address);
  for (const Mailbox& to : options.to) {
    add_post_field(fields, post_protocol::kRecipient, to.address);
  }
  if (!options.starttls) add_post_field(fields, post_protocol::kInTheClear, "");
  if (options.username.empty()) return fields;

  const std::string password = read_password(options.password_file);
  add_post_field(fields, post_protocol::kUsername, options.username);
  add_post_field(fields, post_protocol::kPassword, password);
  // As it is, and as AUTH LOGIN and AUTH PLAIN send it.
  secrets.add_whole(password);
  secrets.add_whole(to_base64(password));
  secrets.add_whole(to_base64('\0' + options.username + '\0' + password));
  return fields;
}

// The replies of 53x are about the login (RFC 4954), so the mail must wait until that is mended.
PostFailure::Kind kind_of_smtp_failure(int status) {
  if (status < 500) return PostFailure::Kind::passing;
  return status / 10 == 53 ? PostFailure::Kind::refused : PostFailure::Kind::rejected;
}

}  // namespace

bool is_loopback_url(std::string_view url) {
  const std::string host = split_url(url).value_or(UrlParts{}).host();
  in_addr address{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 &&
          ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET);
}

std::string read_password(const std::string& path) {
  std::string password = read_regular_file(path, 1024);
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (password.empty() || password.find_first_of(std::string("\r\n\0", 3)) != std::string::npos) {
    throw Error("cannot use " + path, "it does not hold exactly one line",
                "put the password alone in the file");
  }
  return password;
}

std::optional<PostFailure> send_mail(const Endpoint& endpoint, const MailOptions& options,
                                     const Mail& mail, int stop) {
  try {
    Secrets secrets;
    // Through a proxy, a password that is meant for this host would leave it in the clear.
    const ServerAnswer answer = run_kheat_post(
        endpoint, mail_fields(endpoint, options, secrets), format_mail(options, mail),
        is_loopback_url(endpoint.url) ? std::vector<std::string>() : proxy_environment(), stop);
    const std::string reason = "the server answered " + secrets.mask(answer.body);
    if (answer.status != post_protocol::kMailTaken) {
      return PostFailure{reason, kind_of_smtp_failure(answer.status)};
    }
    if (answer.body.empty()) return std::nullopt;
    return PostFailure{"only some recipients got it: " + reason, PostFailure::Kind::rejected};
  } catch (const Error& error) {
    return failure_from(error);
  }
}

}  // namespace kheat
