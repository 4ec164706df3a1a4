#include "daemon/alerts/sinks/payloads.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "common/source_place.h"
#include "common/text.h"
#include "daemon/alerts/alert_log.h"
#include "daemon/alerts/sinks/alert_message.h"
#include "daemon/base/hash.h"
#include "proto/json.h"

namespace kheat {
namespace {

using Json = nlohmann::ordered_json;

std::string alert_description(const v1::Alert& alert, const std::string& host) {
  if (alert.test()) return "Sent by: kheat alerts test";
  std::string text = fmt::format("The rule: {}.", alert.condition());
  if (const std::string story = alert_story(alert); !story.empty()) text += ' ' + story;
  const v1::Evidence& evidence =
      alert.has_latest_evidence() ? alert.latest_evidence() : alert.evidence();
  if (!evidence.entry_points().empty()) {
    text += fmt::format(" Entered through {}.", evidence.entry_points(0).name());
  }
  if (!evidence.core_work().empty()) {
    text += fmt::format(" Its heaviest call is {}.", evidence.core_work(0).name());
  }
  if (!evidence.script_lines().empty()) {
    text += fmt::format(" Its heaviest script line is {}.",
                        printable(name_with_place(evidence.script_lines(0))));
  }
  return text + fmt::format(" On {}, run: kheat alerts show {}", host, alert.id());
}

std::uint64_t hash_of_texts(const std::vector<std::string>& texts) {
  std::uint64_t hash = texts.size();
  for (const std::string& text : texts) {
    hash = mix_into(hash, text.size());
    for (const char byte : text) hash = mix_into(hash, static_cast<unsigned char>(byte));
  }
  return hash;
}

// Not from the alert's id, which starts over on a host that keeps no state. And if one "resolve" is
// lost, that of the subject's next alert ends the same incident. The hash tells apart what is
// shortened to fit PagerDuty's 255 characters.
std::string dedup_key(const v1::Alert& alert, const std::string& host) {
  std::vector<std::string> parts{"kheat", host, alert.rule()};
  if (alert.module().empty()) {
    parts.emplace_back(alert.test() ? "trial" : "blind");
  } else {
    parts.push_back(alert.kind() + ':' + alert.module());
  }
  return fmt::format("{}/{:016x}", one_line(fmt::format("{}", fmt::join(parts, "/")), 200),
                     hash_of_texts(parts));
}

}  // namespace

std::string alert_headline(const v1::Alert& alert) {
  return fmt::format("[{}] {}: {}", alert.test() ? "test" : alert.state(), alert.rule(),
                     alert.summary());
}

std::string alert_story(const v1::Alert& alert) {
  std::vector<std::string> sentences;
  if (alert.has_explanation()) sentences.push_back(alert.explanation());
  const auto add_cause = [&sentences](std::string_view lead, const v1::Gist& gist) {
    if (gist.cause().empty()) return;
    sentences.push_back(fmt::format(
        "{} ({}): {}.", lead, format_rfc3339(wall_from_ns(gist.time_unix_ns())), gist.cause()));
  };
  add_cause("At firing", alert.at_firing());
  add_cause(is_open(alert) ? "Now" : "Last", alert.latest());
  if (!alert.related().empty()) {
    sentences.push_back(
        fmt::format("It is one incident with {}.", fmt::join(alert.related(), ", ")));
  }
  if (alert.has_explanation()) {
    sentences.push_back(fmt::format("`{}` says what to try.", alert.command()));
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::string alert_json(const v1::Alert& alert, const std::string& host) {
  // Chat services show the `text` of an incoming webhook.
  std::string text = host + " " + alert_headline(alert);
  if (const std::string story = alert_story(alert); !story.empty()) text += ". " + story;
  return to_json(alert, {{"host", host}, {"text", text}});
}

std::string alertmanager_json(const std::vector<v1::Alert>& alerts, const std::string& host,
                              std::string instance, WallTime now) {
  constexpr std::string_view kHost = "{host}";
  if (const std::size_t at = instance.find(kHost); at != std::string::npos) {
    instance.replace(at, kHost.size(), host);
  }
  Json list = Json::array();
  for (const v1::Alert& alert : alerts) {
    const bool blindness = alert.module().empty() && !alert.test();
    Json labels;
    labels["alertname"] = blindness ? "kheat-blind" : alert.rule();
    labels["rule"] = alert.rule();
    labels["instance"] = instance;
    labels["job"] = "kheat";
    labels["severity"] = alert.severity();
    if (!alert.module().empty()) labels["module"] = alert.module();
    if (!alert.kind().empty()) labels["kind"] = alert.kind();
    if (alert.test()) labels["test"] = "true";

    Json& entry = list.emplace_back();
    entry["labels"] = std::move(labels);
    entry["annotations"]["summary"] = alert.summary();
    entry["annotations"]["description"] = alert_description(alert, host);
    // Not a label: it can change, and other labels would make another alert.
    if (!alert.test()) entry["annotations"]["incident"] = std::to_string(alert.incident());
    // Alertmanager refuses an end before the start, which a clock that was set back would give.
    const WallTime end =
        is_open(alert) ? now + 5 * kMinute : std::min(wall_from_ns(alert.ended_unix_ns()), now);
    entry["startsAt"] = format_rfc3339(std::min({wall_from_ns(alert.started_unix_ns()), now, end}));
    entry["endsAt"] = format_rfc3339(end);
  }
  return list.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string alertmanager_url(std::string base) {
  while (base.ends_with('/')) base.pop_back();
  if (base.ends_with("/api/v2/alerts")) return base;
  return base + (base.ends_with("/api/v2") ? "/alerts" : "/api/v2/alerts");
}

std::string pagerduty_json(const v1::Alert& alert, const std::string& host,
                           const std::string& routing_key) {
  Json event;
  event["routing_key"] = routing_key;
  event["event_action"] = is_open(alert) ? "trigger" : "resolve";
  event["dedup_key"] = dedup_key(alert, host);
  if (!is_open(alert)) return event.dump();

  const AlertMessage message = alert_message(alert, host);
  event["client"] = "kheat";
  Json& payload = event["payload"];
  payload["summary"] = (alert.test() ? "[test] " : "") + message.summary;
  payload["source"] = host;
  // Each of kheat's three severities is one of PagerDuty's four.
  payload["severity"] = alert.severity();
  payload["timestamp"] = format_rfc3339(wall_from_ns(alert.fired_unix_ns()));
  if (!alert.module().empty()) payload["component"] = one_line(alert.module(), 255);
  payload["class"] = one_line(alert.rule(), 255);
  for (const AlertMessage::Fact& fact : message.facts) {
    payload["custom_details"][fact.label] = fact.text;
  }
  for (const AlertMessage::Listing& listing : message.listings) {
    payload["custom_details"][listing.label] = fmt::format("{}", fmt::join(listing.lines, "\n"));
  }
  return event.dump();
}

Mail alert_mail(const v1::Alert& alert, const std::string& host, WallTime now) {
  const AlertMessage message = alert_message(alert, host);
  const std::string id =
      fmt::format("kheat.{}.{}.{:x}", alert.id(), alert.fired_unix_ns(), hash_of_texts({host}));
  Mail mail{.id = is_open(alert) ? id : id + ".resolved",
            .in_reply_to = is_open(alert) ? "" : id,
            .date = now,
            .subject = message.title(),
            .text = message.summary + "\n\n"};
  for (const AlertMessage::Fact& fact : message.facts) {
    mail.text += fmt::format("{}: {}\n", fact.label, fact.text);
  }
  for (const AlertMessage::Listing& listing : message.listings) {
    mail.text += fmt::format("\n{}:\n  {}\n", listing.label, fmt::join(listing.lines, "\n  "));
  }
  return mail;
}

}  // namespace kheat
