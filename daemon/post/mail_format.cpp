#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "common/text.h"
#include "daemon/post/mail.h"

namespace kheat {
namespace {

// Whether `text` has letters, digits and these marks, in words with a single dot between them.
bool is_dotted_words(std::string_view text, std::string_view marks) {
  const auto is_word = [marks](std::string_view word) {
    return !word.empty() && std::all_of(word.begin(), word.end(), [marks](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
             marks.find(c) != std::string_view::npos;
    });
  };
  return std::ranges::all_of(split(text, '.'), is_word);
}

// RFC 2047. Each word holds whole characters, and fits a line of 76 after the header's name.
std::string encoded_words(std::string_view text) {
  constexpr std::size_t kBytesInWord = 39;
  std::vector<std::string> words;
  while (!text.empty()) {
    std::size_t size = 0;
    while (size < text.size() && size + first_code_point(text.substr(size)).bytes <= kBytesInWord) {
      size += first_code_point(text.substr(size)).bytes;
    }
    words.push_back("=?UTF-8?B?" + to_base64(text.substr(0, size)) + "?=");
    text.remove_prefix(size);
  }
  return fmt::format("{}", fmt::join(words, "\r\n "));
}

// A reader would decode "=?...?=" in a name, so text that has it is encoded too.
bool needs_encoding(std::string_view text) {
  constexpr std::size_t kLongestPlain = 900;
  return text.size() > kLongestPlain || text.find("=?") != std::string_view::npos ||
         std::any_of(text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c > '~'; });
}

std::string format_mailbox(const Mailbox& mailbox) {
  if (mailbox.name.empty()) return mailbox.address;
  if (needs_encoding(mailbox.name) || mailbox.name.find_first_of("\"\\") != std::string::npos) {
    return fmt::format("{}\r\n <{}>", encoded_words(mailbox.name), mailbox.address);
  }
  return fmt::format("\"{}\" <{}>", mailbox.name, mailbox.address);
}

std::string quoted_printable(std::string_view text) {
  constexpr std::size_t kLongestLine = 75;  // before the "=" of a soft break
  if (text.ends_with('\n')) text.remove_suffix(1);
  std::string encoded;
  for (const std::string_view line : split(text, '\n')) {
    std::size_t column = 0;
    for (std::size_t at = 0; at < line.size(); ++at) {
      const auto byte = static_cast<unsigned char>(line[at]);
      const bool plain =
          byte == ' ' ? at + 1 < line.size() : byte > ' ' && byte <= '~' && byte != '=';
      const std::string piece = plain ? std::string(1, line[at]) : fmt::format("={:02X}", byte);
      if (column + piece.size() > kLongestLine) {
        encoded += "=\r\n";
        column = 0;
      }
      encoded += piece;
      column += piece.size();
    }
    encoded += "\r\n";
  }
  return encoded;
}

std::string mail_date(WallTime time) {
  const std::time_t seconds = time.time_since_epoch() / kSecond;
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:%a, %d %b %Y %H:%M:%S} +0000", utc);
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    std::uint32_t bits = 0;
    for (std::size_t n = 0; n < 3; ++n) {
      bits = bits << 8U | (n < group.size() ? static_cast<unsigned char>(group[n]) : 0U);
    }
    for (std::size_t n = 0; n < 4; ++n) {
      text += n <= group.size() ? kDigits[bits >> (18 - 6 * n) & 63U] : '=';
    }
  }
  return text;
}

std::optional<Mailbox> parse_mailbox(std::string_view text) {
  constexpr std::size_t kLongestAddress = 254;
  constexpr std::size_t kLongestName = 100;
  std::string_view address = trim(text);
  std::string_view name;
  if (const std::size_t open = address.rfind('<');
      open != std::string_view::npos && address.ends_with('>')) {
    name = trim(address.substr(0, open));
    address = address.substr(open + 1, address.size() - open - 2);
    if (name.size() >= 2 && name.starts_with('"') && name.ends_with('"')) {
      name = name.substr(1, name.size() - 2);
    }
  }
  const std::size_t at = address.find('@');
  if (at == std::string_view::npos || address.size() > kLongestAddress ||
      !is_dotted_words(address.substr(0, at), "!#$%&'*+-/=?^_`{|}~") ||
      !is_dotted_words(address.substr(at + 1), "-_") || name.size() > kLongestName ||
      printable(name) != name || name.find('@') != std::string_view::npos) {
    return std::nullopt;
  }
  return Mailbox{std::string(name), std::string(address)};
}

std::string format_mail(const MailOptions& options, const Mail& mail) {
  std::string message;
  const auto add = [&message](std::string_view name, std::string_view value) {
    message += fmt::format("{}: {}\r\n", name, value);
  };
  const auto full_id = [&sender = options.from.address](const std::string& id) {
    return fmt::format("<{}{}>", id, sender.substr(sender.find('@')));
  };
  std::vector<std::string> recipients;
  recipients.reserve(options.to.size());
  for (const Mailbox& mailbox : options.to) recipients.push_back(format_mailbox(mailbox));
  add("Date", mail_date(mail.date));
  add("From", format_mailbox(options.from));
  add("To", fmt::format("{}", fmt::join(recipients, ",\r\n ")));
  add("Subject", needs_encoding(mail.subject) ? encoded_words(mail.subject) : mail.subject);
  add("Message-ID", full_id(mail.id));
  if (!mail.in_reply_to.empty()) {
    add("In-Reply-To", full_id(mail.in_reply_to));
    add("References", full_id(mail.in_reply_to));
  }
  // RFC 3834: nobody's out-of-office notice answers it.
  add("Auto-Submitted", "auto-generated");
  add("MIME-Version", "1.0");
  add("Content-Type", "text/plain; charset=UTF-8");
  add("Content-Transfer-Encoding", "quoted-printable");
  return message + "\r\n" + quoted_printable(mail.text);
}

}  // namespace kheat
