#include "client/output/alert_check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "client/output/alert_text.h"
#include "client/output/format.h"
#include "common/text.h"

namespace kheat {
namespace {

// By exit status.
constexpr std::array<std::string_view, 4> kPluginStates{"ok", "warning", "critical", "unknown"};
constexpr int kPluginOk = 0;
constexpr int kPluginCritical = 2;
constexpr int kPluginUnknown = 3;

// What is known to be wrong outranks what is not known.
int worse_status(int a, int b) {
  constexpr std::array kRanks{0, 2, 3, 1};
  return kRanks.at(a) >= kRanks.at(b) ? a : b;
}

// In a plugin's output, a bar starts the performance data.
CheckResult plugin_result(int status, std::string_view message, std::string_view data) {
  std::string text = printable(message);
  std::replace(text.begin(), text.end(), '|', '/');
  const std::string state = upper_case(std::string(kPluginStates.at(status)));
  return {status, fmt::format("KHEAT {} - {}{}\n", state, text, data)};
}

std::optional<int> plugin_status_named(std::string_view word) {
  for (int status = 0; status < static_cast<int>(kPluginStates.size()); ++status) {
    if (word == kPluginStates.at(status) || word == std::to_string(status)) return status;
  }
  return std::nullopt;
}

}  // namespace

SeverityStatuses parse_severity_statuses(const std::vector<std::string>& lists) {
  SeverityStatuses statuses;
  for (const std::string& list : lists) {
    for (const std::string_view pair : split(list, ',')) {
      const std::string lowered = lower_case(pair);
      const std::vector<std::string_view> sides = split(lowered, '=');
      const std::string severity(sides.size() == 2 ? trim(sides[0]) : "");
      const bool known = severity == "info" || severity == "warning" || severity == "critical";
      const std::optional<int> status = known ? plugin_status_named(trim(sides[1])) : std::nullopt;
      if (!status) {
        throw UsageError(fmt::format("--exit-status cannot be {}", in_quotes(pair)),
                         "it takes info, warning or critical, then =, then ok, warning, critical, "
                         "unknown or 0 to 3",
                         "write it like info=ok,warning=warning");
      }
      statuses[severity] = *status;
    }
  }
  return statuses;
}

CheckResult check_alerts(const v1::AlertsAnswer& open, const SeverityStatuses& statuses) {
  int status = kPluginOk;
  int firing = 0;
  std::vector<std::string> doubts;
  for (const v1::Alert& alert : open.rows()) {
    if (alert.state() != "firing") {
      doubts.push_back(alert.summary());
      continue;
    }
    ++firing;
    const auto mapped = statuses.find(alert.severity());
    status = worse_status(status, mapped == statuses.end() ? kPluginCritical : mapped->second);
  }
  const std::string data = fmt::format(" | firing={} blind={}", firing, doubts.size());
  if (std::all_of(open.rules().begin(), open.rules().end(),
                  [](const v1::RuleStatus& rule) { return rule.state() == "disabled"; })) {
    doubts.emplace_back("no rule is enabled");
  }
  for (const std::string& sentence : open.untested()) {
    doubts.push_back(sentence.substr(0, sentence.size() - (sentence.ends_with('.') ? 1 : 0)));
  }
  if (!doubts.empty()) status = worse_status(status, kPluginUnknown);

  std::vector<std::string> parts = firing_summaries(open);
  parts.insert(parts.end(), doubts.begin(), doubts.end());
  if (parts.empty()) parts.emplace_back("no alert is firing");
  if (open.has_scope_pid() || open.coverage().scoped()) {
    parts.emplace_back("only one process tree is recorded");
  }
  return plugin_result(status, fmt::format("{}", fmt::join(parts, "; ")), data);
}

CheckResult check_failed(const Error& error) {
  std::string message = error.what();
  if (!error.cause().empty()) message += ": " + error.cause();
  if (!error.fix().empty()) message += "; " + error.fix();
  return plugin_result(kPluginUnknown, message, "");
}

}  // namespace kheat
