#include "daemon/alerts/sinks/payloads.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "common/source_place.h"
#include "common/text.h"
#include "daemon/alerts/alert_log.h"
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

}  // namespace kheat
