#include "daemon/alerts/payloads.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "daemon/alerts/alert_book.h"

namespace kheat {
namespace {

using Json = nlohmann::ordered_json;

Json moment_json(WallTime time) { return time == 0 ? Json() : Json(format_rfc3339(time)); }

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json shares_json(const google::protobuf::RepeatedPtrField<v1::CostShare>& shares) {
  Json list = Json::array();
  for (const v1::CostShare& share : shares) {
    Json& entry = list.emplace_back();
    entry["name"] = share.name();
    entry["via"] = share.via();
    entry["cores"] = share.cores();
    if (share.has_pid()) entry["pid"] = share.pid();
    if (share.interrupted()) entry["interrupted"] = true;
  }
  return list;
}

Json evidence_json(const v1::Evidence& evidence) {
  Json json;
  json["from"] = moment_json(evidence.from_unix_ns());
  json["to"] = moment_json(evidence.to_unix_ns());
  json["cores"] = evidence.cores();
  json["entry_points"] = shares_json(evidence.entry_points());
  json["core_work"] = shares_json(evidence.core_work());
  json["own_code"] = shares_json(evidence.own_code());
  json["stacks"] = Json::array();
  for (const v1::HotStack& stack : evidence.stacks()) {
    Json& entry = json["stacks"].emplace_back();
    entry["cores"] = stack.cores();
    entry["frames"] = std::vector<std::string>(stack.frames().begin(), stack.frames().end());
  }
  json["cpus"] = shares_json(evidence.cpus());
  json["contexts"] = shares_json(evidence.contexts());
  json["processes"] = shares_json(evidence.processes());
  json["changes"] = Json::array();
  for (const v1::CodeChange& change : evidence.changes()) {
    Json& entry = json["changes"].emplace_back();
    entry["time"] = moment_json(change.time_unix_ns());
    entry["kind"] = change.kind();
    entry["name"] = change.name();
  }
  return json;
}

std::string alert_description(const v1::Alert& alert, const std::string& host) {
  if (alert.test()) return "Sent by: kheat alerts test";
  std::string text = fmt::format("The rule: {}.", alert.condition());
  const v1::Evidence& evidence = alert.evidence();
  if (!evidence.entry_points().empty()) {
    text += fmt::format(" Entered through {}.", evidence.entry_points(0).name());
  }
  if (!evidence.core_work().empty()) {
    text += fmt::format(" Its heaviest call is {}.", evidence.core_work(0).name());
  }
  return text + fmt::format(" On {}, run: kheat alerts show {}", host, alert.id());
}

}  // namespace

std::string alert_headline(const v1::Alert& alert) {
  return fmt::format("[{}] {}: {}", alert.test() ? "test" : alert.state(), alert.rule(),
                     alert.summary());
}

std::string alert_json(const v1::Alert& alert, const std::string& host) {
  Json json;
  json["id"] = alert.id();
  json["host"] = host;
  json["rule"] = alert.rule();
  json["module"] = alert.module();
  json["kind"] = alert.kind();
  json["state"] = alert.state();
  json["started"] = moment_json(alert.started_unix_ns());
  json["fired"] = moment_json(alert.fired_unix_ns());
  json["ended"] = moment_json(alert.ended_unix_ns());
  json["severity"] = alert.severity();
  json["summary"] = alert.summary();
  // Chat services show this key of an incoming webhook.
  json["text"] = host + " " + alert_headline(alert);
  json["condition"] = alert.condition();
  json["cores"] = alert.cores();
  json["peak_cores"] = alert.peak_cores();
  json["usual_cores"] = alert.usual_cores();
  if (alert.has_threshold_cores()) json["threshold_cores"] = alert.threshold_cores();
  if (alert.has_cycles_per_second()) json["cycles_per_second"] = alert.cycles_per_second();
  if (alert.has_cpu()) json["cpu"] = alert.cpu();
  json["reason"] = alert.reason();
  json["test"] = alert.test();
  if (alert.has_evidence()) json["evidence"] = evidence_json(alert.evidence());
  return json_line(json);
}

std::string alertmanager_json(const std::vector<v1::Alert>& alerts, const std::string& host,
                              WallTime now) {
  Json list = Json::array();
  for (const v1::Alert& alert : alerts) {
    const bool blindness = alert.module().empty() && !alert.test();
    Json labels;
    labels["alertname"] = blindness ? "kheat-blind" : alert.rule();
    labels["rule"] = alert.rule();
    labels["instance"] = host;
    labels["job"] = "kheat";
    labels["severity"] = alert.severity();
    if (!alert.module().empty()) labels["module"] = alert.module();
    if (!alert.kind().empty()) labels["kind"] = alert.kind();
    if (alert.test()) labels["test"] = "true";

    Json& entry = list.emplace_back();
    entry["labels"] = std::move(labels);
    entry["annotations"]["summary"] = alert.summary();
    entry["annotations"]["description"] = alert_description(alert, host);
    // Alertmanager refuses an end before the start, which a clock that was set back would give.
    const WallTime end = is_open(alert) ? now + 5 * kMinute : std::min(alert.ended_unix_ns(), now);
    entry["startsAt"] = format_rfc3339(std::min({alert.started_unix_ns(), now, end}));
    entry["endsAt"] = format_rfc3339(end);
  }
  return json_line(list);
}

std::string alertmanager_url(std::string base) {
  while (base.ends_with('/')) base.pop_back();
  if (base.ends_with("/api/v2/alerts")) return base;
  return base + (base.ends_with("/api/v2") ? "/alerts" : "/api/v2/alerts");
}

}  // namespace kheat
