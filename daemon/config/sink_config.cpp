#include "daemon/config/sink_config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "common/text.h"
#include "daemon/alerts/sinks/sink_types.h"
#include "daemon/config/endpoint_config.h"

namespace kheat {
namespace {

using SinkType = SinkOptions::Type;

constexpr std::size_t kMostRecipients = 50;
constexpr std::string_view kPagerDutyUrl = "https://events.pagerduty.com/v2/enqueue";

SinkType read_sink_type(const Setting& setting) {
  if (const std::optional<SinkType> type = sink_type_named(setting.text())) return *type;
  const std::vector<std::string> names = sink_type_names();
  const std::vector<std::string> nearest = near_matches(lower_case(trim(setting.text())), names);
  throw setting.error(in_quotes(setting.text()) + " is not one of its values",
                      nearest.empty() ? fmt::format("use one of: {}", fmt::join(names, ", "))
                                      : fmt::format("did you mean \"{}\"?", nearest.front()));
}

bool sink_takes_key(SinkType type, std::string_view key) {
  static const std::map<std::string_view, SinkType> kOfOneType{
      {"command", SinkType::command},
      {"instance", SinkType::alertmanager},
      {"routing_key_file", SinkType::pagerduty},
      {"from", SinkType::smtp},
      {"to", SinkType::smtp},
      {"username", SinkType::smtp},
      {"password_file", SinkType::smtp},
      {"starttls", SinkType::smtp}};
  if (const auto only = kOfOneType.find(key); only != kOfOneType.end()) return type == only->second;
  if (key == "url" || key == "ca_file") return type != SinkType::command;
  if (key == "url_file" || key == "token_file" || key == "headers_file") {
    return type != SinkType::command && type != SinkType::smtp;
  }
  return true;
}

std::vector<std::string> read_command(const Setting& setting) {
  std::vector<std::string> words = setting.texts();
  if (setting.shape == Setting::Shape::scalar) {
    if (words.front().find_first_of("\"'\\|&;<>$`*") != std::string::npos) {
      throw setting.error("no shell reads it, so quotes and the like mean nothing",
                          R"(list its words: ["/usr/local/bin/page", "two words"])");
    }
    const std::vector<std::string_view> parts = split_words(setting.text());
    words.assign(parts.begin(), parts.end());
  }
  if (words.empty() || words.front().empty()) throw setting.error("it is empty");
  if (!words.front().starts_with('/') && words.front().find('/') != std::string::npos) {
    throw setting.error("its path is relative", "start it with /");
  }
  return words;
}

std::string read_instance(const Setting& setting) {
  std::string label(trim(setting.text()));
  const auto braces =
      std::count_if(label.begin(), label.end(), [](char c) { return c == '{' || c == '}'; });
  if (label.empty() || printable(label) != label ||
      braces != (label.find("{host}") == std::string::npos ? 0 : 2)) {
    throw setting.error("it is one line, in which only {host} may stand in braces, once",
                        R"(write it like "{host}:9477")");
  }
  return label;
}

void read_sink_url(const Setting& table, SinkOptions& sink) {
  if (const Setting* file = table.find("url_file")) {
    if (table.find("url") != nullptr) throw file->error("the sink has a url too", "leave one out");
    if (split_url(trim(file->text()))) {
      throw file->error("it is a URL, not a path", "put the URL in a file, or set url instead");
    }
    sink.url_file = file->secrets_path();
  } else if (sink.type == SinkType::pagerduty && table.find("url") == nullptr) {
    sink.endpoint.url = kPagerDutyUrl;
  } else {
    sink.endpoint.url = read_http_url(table.need("url", R"("https://alerts.example.org")"));
  }
}

Mailbox read_mailbox(const Setting& setting, std::string_view text) {
  if (std::optional<Mailbox> mailbox = parse_mailbox(text)) return std::move(*mailbox);
  throw setting.error(in_quotes(trim(text)) + " is not a mail address in ASCII",
                      R"(write it like "ops@example.org" or "On call <ops@example.org>")");
}

// A list, or one text with commas or semicolons in it.
std::vector<Mailbox> read_recipients(const Setting& setting) {
  std::vector<Mailbox> recipients;
  for (std::string text : setting.texts()) {
    bool in_name = false;
    for (char& c : text) {
      if (c == '"') in_name = !in_name;
      if (!in_name && (c == ',' || c == ';')) c = '\0';
    }
    for (const std::string_view piece : split(text, '\0')) {
      if (!trim(piece).empty()) recipients.push_back(read_mailbox(setting, piece));
    }
  }
  if (recipients.empty() || recipients.size() > kMostRecipients) {
    throw setting.error(fmt::format("it needs 1 to {} addresses", kMostRecipients));
  }
  return recipients;
}

UrlParts read_smtp_url(const Setting& setting) {
  UrlParts url = split_url(trim(setting.text())).value_or(UrlParts{});
  if (url.scheme != "smtp" && url.scheme != "smtps") {
    throw setting.error("it is not an smtp:// or smtps:// URL",
                        R"(write it like "smtp://mail.example.org:587")");
  }
  if (url.has_login) throw setting.error("it holds a login", "use username and password_file");
  if (url.scheme == "smtp" && url.address.ends_with(":465")) {
    throw setting.error("port 465 speaks TLS from the start", "start the URL with smtps://");
  }
  return url;
}

void read_mail_login(const Setting& table, MailOptions& mail) {
  if (const Setting* it = table.find("user"); it != nullptr && table.find("username") == nullptr &&
                                              it->text().find('@') != std::string::npos) {
    throw it->error("it names the local user who sends", "give the login as username");
  }
  if (table.find("username") == nullptr && table.find("password_file") == nullptr) return;
  const Setting& username = table.need("username", R"("kheat@example.org")");
  mail.username = trim(username.text());
  if (mail.username.empty() || printable(mail.username) != mail.username) {
    throw username.error("it is not one line of text");
  }
  mail.password_file = table.need("password_file", R"("/etc/kheat/smtp.password")").secrets_path();
}

void read_mail_sink(const Setting& table, SinkOptions& sink) {
  const Setting& url = table.need("url", R"("smtp://mail.example.org:587")");
  const bool tls_at_once = read_smtp_url(url).scheme == "smtps";
  sink.endpoint.url = trim(url.text());
  MailOptions& mail = sink.mail;
  const Setting& from = table.need("from", R"("kheat@example.org")");
  mail.from = read_mailbox(from, from.text());
  mail.to = read_recipients(table.need("to", R"(["ops@example.org"])"));
  read_mail_login(table, mail);

  // A mail server on this host seldom has a certificate for "localhost".
  const bool local = is_loopback_url(sink.endpoint.url);
  const bool has_ca_file = table.find("ca_file") != nullptr;
  mail.starttls = tls_at_once || !local || has_ca_file;
  const Setting* starttls = table.find("starttls");
  if (starttls == nullptr) return;
  if (tls_at_once) throw starttls->error("smtps:// speaks TLS from the start", "remove it");
  mail.starttls = starttls->flag();
  if (mail.starttls) return;
  if (!local && !mail.username.empty()) {
    throw starttls->error("the password would cross the network in the clear",
                          "remove it, or start the url with smtps://");
  }
  if (has_ca_file) throw starttls->error("the ca_file would not be used", "remove one of the two");
}

}  // namespace

std::vector<std::string> sink_keys() {
  return with_endpoint_keys({"type", "name", "command", "instance", "url_file", "routing_key_file",
                             "from", "to", "username", "password_file", "starttls"});
}

SinkOptions read_sink(const Setting& table) {
  SinkOptions sink{.type = read_sink_type(table.need("type", R"("webhook")"))};
  sink.name = name_of(sink.type);
  for (const Setting& setting : table.children) {
    if (sink_takes_key(sink.type, setting.key)) continue;
    throw setting.error(fmt::format("a sink of type {} has no such key", sink.name), "remove it");
  }
  if (sink.type == SinkType::command) {
    sink.command = read_command(table.need("command", R"(["/usr/local/bin/page"])"));
    sink.name = printable(split(sink.command.front(), '/').back());
  } else if (sink.type == SinkType::smtp) {
    read_mail_sink(table, sink);
  } else {
    read_sink_url(table, sink);
  }
  if (!sink.endpoint.url.empty()) sink.name += '@' + address_of(sink.endpoint);
  read_endpoint_options(table, sink.endpoint);
  if (const Setting* it = table.find("instance")) sink.instance = read_instance(*it);
  if (sink.type == SinkType::pagerduty) {
    sink.routing_key_file =
        table.need("routing_key_file", R"("/etc/kheat/pagerduty.key")").secrets_path();
  }
  return sink;
}

}  // namespace kheat
