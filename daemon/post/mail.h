#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"
#include "daemon/post/post.h"

// Mail by SMTP, to an endpoint whose URL starts with smtp:// or smtps://.
namespace kheat {

struct Mailbox {
  std::string name;     // may be empty
  std::string address;  // in ASCII, with nothing that needs quotes

  bool operator==(const Mailbox&) const = default;
};

// Reads "ops@example.org" or "On call <ops@example.org>".
std::optional<Mailbox> parse_mailbox(std::string_view text);

struct MailOptions {
  Mailbox from;
  std::vector<Mailbox> to;
  std::string username;  // empty: no login
  std::string password_file;
  bool starttls = true;  // for smtp://: require it, or else never use it

  bool operator==(const MailOptions&) const = default;
};

// A message in plain text. The subject and the text may hold any UTF-8.
struct Mail {
  std::string id;           // the part of its Message-ID before the "@"
  std::string in_reply_to;  // another mail's `id`, or empty
  WallTime date{};
  std::string subject;
  std::string text;
};

// The message as RFC 5322 and MIME have it: ASCII, in short lines that end in CRLF.
std::string format_mail(const MailOptions& options, const Mail& mail);

std::string to_base64(std::string_view bytes);

// Whether the URL's host is "localhost" or a loopback address.
bool is_loopback_url(std::string_view url);

// The one line in a file. Throws Error.
std::string read_password(const std::string& path);

// One attempt, as with post(). A reply of 4xx is a passing failure, and one of 5xx a rejection. If
// the server rejects only some recipients, the others get the mail, and the failure says so.
std::optional<PostFailure> send_mail(const Endpoint& endpoint, const MailOptions& options,
                                     const Mail& mail, int stop);

}  // namespace kheat
