#include "client/output/alert_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/table.h"
#include "common/text.h"

namespace kheat {
namespace {

using CostShares = google::protobuf::RepeatedPtrField<v1::CostShare>;

Nanos alert_length(const v1::Alert& alert, WallTime now) {
  const WallTime end = alert.ended_unix_ns() != 0 ? wall_from_ns(alert.ended_unix_ns()) : now;
  return std::max(end - wall_from_ns(alert.started_unix_ns()), 0ns);
}

std::string alert_subject(const v1::Alert& alert) {
  if (alert.module().empty()) return "(no data)";
  return alert.kind() == "module" ? alert.module() : alert.kind() + ":" + alert.module();
}

// "one CPU", or nothing for a measure that is not a time.
std::string whole_of(const v1::Alert& alert) {
  return alert.has_measure() ? alert.whole() : "one CPU";
}

std::string usual_cost(const v1::Alert& alert) {
  return alert.usual_unknown() ? "unknown" : rate_text(alert.usual_cores(), alert.unit());
}

std::string untested_lines(const v1::AlertsAnswer& answer) {
  std::string text;
  for (const std::string& sentence : answer.untested()) text += wrap(printable(sentence));
  return text;
}

// Alerts outlast history and read no stacks, so most of the limits on samples do not bear on them.
std::string alert_caveats(const v1::AlertsAnswer& answer) {
  const v1::Coverage& coverage = answer.coverage();
  std::string text = untested_lines(answer);
  for (const v1::BoundMet& bound : coverage.bounds()) {
    if (bound.name().starts_with("alerts_") ||
        (answer.trial() && bound.name().starts_with("history_"))) {
      text += wrap(printable(bound.notice()));
    }
  }
  if (coverage.lost() * 100 > coverage.samples() - coverage.idle()) {
    text += fmt::format("The rules did not see {}.\n", count_of(coverage.lost(), "lost sample"));
  }
  if (coverage.scoped()) text += "Only one process tree was recorded: the rest was not tested.\n";
  return text;
}

std::string quiet_verdict(const v1::AlertsAnswer& answer) {
  const auto tests = [&answer](const v1::RuleStatus& rule) {
    return rule.state() != "blind" && (answer.trial() || rule.state() != "disabled");
  };
  const bool any_tests = std::any_of(answer.rules().begin(), answer.rules().end(), tests);
  const bool whole = answer.untested().empty() && !answer.coverage().scoped();
  if (!answer.trial()) {
    if (!any_tests) return "no alerts, but no rule is watching";
    return whole ? "no alerts" : "no alerts, but not all is tested";
  }
  if (!any_tests) return "nothing was tested";
  return whole ? "no module or BPF program would have fired"
               : "not all was tested; the rest was quiet";
}

std::string alerts_footer(const v1::AlertsAnswer& answer) {
  std::string text = alert_caveats(answer);
  if (answer.omitted() != 0) text += count_of(answer.omitted(), "older alert") + " not shown.\n";
  for (const v1::Alert& alert : answer.rows()) {
    if (alert.state() == "blind") text += wrap(printable("The " + alert.summary() + "."));
  }
  for (const v1::RuleStatus& rule : answer.rules()) {
    const bool off = rule.state() == "disabled" && !answer.trial();
    text += wrap(printable(
        fmt::format("Rule {}: {}{}.", rule.name(), rule.condition(), off ? " (disabled)" : "")));
  }
  if (answer.rules().empty()) text += "No rule is configured.\n";
  if (!answer.trial() && !answer.rows().empty()) {
    text += fmt::format("For the evidence: kheat alerts show {}\n", answer.rows(0).id());
  }
  return text;
}

template <typename Describe>
std::string shares_section(std::string_view title, const CostShares& shares, std::string_view unit,
                           Describe describe) {
  if (shares.empty()) return {};
  std::string text = fmt::format("\n{}\n", title);
  for (const v1::CostShare& share : shares) {
    text += fmt::format("{:>8}  {}\n", rate_text(share.cores(), unit), printable(describe(share)));
  }
  return text;
}

std::string shares_inline(const CostShares& shares, std::string_view unit) {
  std::vector<std::string> parts;
  for (const v1::CostShare& share : shares) {
    parts.push_back(
        fmt::format("{} ({})", printable(share.name()), rate_text(share.cores(), unit)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_call(const v1::CostShare& share) {
  return share.via().empty() ? share.name() : share.name() + ", called by " + share.via();
}

std::string describe_process(const v1::CostShare& share) {
  std::string text = share.name();
  if (share.has_pid()) text += fmt::format(", pid {}", share.pid());
  if (!share.via().empty() && share.via() != "/") text += ", in " + share.via();
  return text + (share.interrupted() ? " (interrupted)" : "");
}

std::string evidence_report(const v1::Alert& alert, WallTime now) {
  const v1::Evidence& evidence = alert.evidence();
  const std::string& unit = alert.unit();
  std::string text;
  if (!evidence.contexts().empty()) {
    text += "Contexts  " + shares_inline(evidence.contexts(), unit) + '\n';
  }
  if (!evidence.cpus().empty()) text += "CPUs      " + shares_inline(evidence.cpus(), unit) + '\n';
  text += shares_section("Entry points", evidence.entry_points(), unit, describe_call);
  text += shares_section("Core kernel work that it asks for", evidence.core_work(), unit,
                         describe_call);
  text += shares_section("Its own code", evidence.own_code(), unit, describe_call);
  text += shares_section("Processes", evidence.processes(), unit, describe_process);
  if (!evidence.stacks().empty()) text += "\nHottest stacks, the running function first\n";
  for (const v1::HotStack& stack : evidence.stacks()) {
    std::string lead = rate_text(stack.cores(), unit);
    for (auto frame = stack.frames().rbegin(); frame != stack.frames().rend(); ++frame) {
      text += fmt::format("{:>8}  {}\n", std::exchange(lead, ""), printable(*frame));
    }
  }
  text += "\nLoads and unloads in the five minutes before\n";
  for (const v1::CodeChange& change : evidence.changes()) {
    text += fmt::format("{}  {} {}\n", format_moment(wall_from_ns(change.time_unix_ns()), now),
                        printable(change.kind()), printable(change.name()));
  }
  return evidence.changes().empty() ? text + "    none\n" : text;
}

std::string alert_cost(const v1::Alert& alert) {
  std::string text = rate_text(alert.cores(), alert.unit());
  if (alert.has_cycles_per_second()) {
    text += " (" + with_prefix(alert.cycles_per_second()) + "cycles/s)";
  }
  text += fmt::format(", at most {}; usually {}", rate_text(alert.peak_cores(), alert.unit()),
                      usual_cost(alert));
  if (alert.has_threshold_cores()) {
    text += "; threshold " + rate_text(alert.threshold_cores(), alert.unit());
  }
  return text;
}

// Rules on different measures share one table.
std::string scale_note(const v1::AlertsAnswer& answer) {
  std::set<std::string> wholes;
  for (const v1::Alert& alert : answer.rows()) wholes.insert(printable(whole_of(alert)));
  wholes.erase("");
  return wholes.empty() ? "" : fmt::format(" (100% = {})", fmt::join(wholes, " or "));
}

}  // namespace

Table alerts_table(const v1::AlertsAnswer& answer, WallTime now) {
  Table table({{"ID", Align::right},
               {"STATE"},
               {"MODULE", Align::left, true},
               {"PEAK", Align::right},
               {"USUAL", Align::right},
               {"STARTED"},
               {"LASTED", Align::right},
               {"RULE", Align::left, true}});
  const WallTime end = answer.trial() ? wall_from_ns(answer.coverage().to_unix_ns()) : now;
  for (const v1::Alert& alert : answer.rows()) {
    const bool has_cost = !alert.module().empty();
    table.add({answer.trial() ? "" : std::to_string(alert.id()), alert.state(),
               alert_subject(alert), has_cost ? rate_text(alert.peak_cores(), alert.unit()) : "",
               has_cost ? usual_cost(alert) : "",
               format_moment(wall_from_ns(alert.started_unix_ns()), now),
               format_duration(alert_length(alert, end)), alert.rule()});
  }
  return table;
}

std::string alerts_page(const v1::AlertsAnswer& answer, WallTime now) {
  const std::string range = describe_range(answer.coverage(), now);
  const std::string watched =
      fmt::format("{}, of which {} was sampled", range,
                  format_duration(scaled(kSecond, answer.coverage().covered_seconds())));
  if (answer.rows().empty()) {
    return fmt::format("{}\n{}", wrap(watched + ": " + quiet_verdict(answer) + '.'),
                       alerts_footer(answer));
  }
  return fmt::format("{}{}\n\n{}\n{}", watched,
                     answer.trial() ? ": what would have fired" : scale_note(answer),
                     alerts_table(answer, now).text(), alerts_footer(answer));
}

std::string alert_lines(const v1::AlertsAnswer& answer, WallTime now) {
  const auto changed = [](const v1::Alert& alert) {
    return wall_from_ns(std::max(alert.fired_unix_ns(), alert.ended_unix_ns()));
  };
  std::vector<v1::Alert> alerts(answer.rows().begin(), answer.rows().end());
  std::stable_sort(alerts.begin(), alerts.end(),
                   [&](const v1::Alert& a, const v1::Alert& b) { return changed(a) < changed(b); });
  std::string text = untested_lines(answer);
  for (const v1::Alert& alert : alerts) {
    text += printable(fmt::format("{}  {:<8}  #{} {}: {}", format_moment(changed(alert), now),
                                  alert.state(), alert.id(), alert.rule(), alert.summary())) +
            '\n';
  }
  return text;
}

std::string alert_report(const v1::Alert& alert, WallTime now) {
  std::string text =
      wrap(printable(fmt::format("Alert {}, {}: {}", alert.id(), alert.state(), alert.summary())));
  text +=
      fmt::format("\nRule      {}: {}\n", printable(alert.rule()), printable(alert.condition()));
  text += fmt::format("Began     {} ({}), and was raised at {}\n",
                      format_moment(wall_from_ns(alert.started_unix_ns()), now),
                      format_ago(wall_from_ns(alert.started_unix_ns()), now),
                      format_moment(wall_from_ns(alert.fired_unix_ns()), now));
  if (alert.ended_unix_ns() != 0) {
    text += fmt::format("Ended     {}, after {}\n",
                        format_moment(wall_from_ns(alert.ended_unix_ns()), now),
                        format_duration(alert_length(alert, now)));
  }
  if (alert.module().empty()) return text;
  text += "Cost      " + alert_cost(alert) + '\n';
  return text + (alert.has_evidence()
                     ? evidence_report(alert, now)
                     : "\nIts evidence could not be gathered: see kheatd's log.\n");
}

std::vector<std::string> alert_findings(const v1::Alert& alert) {
  std::vector<std::string> findings{fmt::format("At {}, the rule {} ({}) found that {}.",
                                                format_rfc3339(wall_from_ns(alert.fired_unix_ns())),
                                                alert.rule(), alert.condition(), alert.summary())};
  const std::string whole = whole_of(alert).empty() ? "" : " of " + whole_of(alert);
  const auto add = [&](std::string_view lead, const CostShares& shares, auto describe) {
    if (shares.empty()) return;
    findings.push_back(fmt::format("{} {}: {}{}.", lead, describe(shares[0]),
                                   rate_text(shares[0].cores(), alert.unit()), whole));
  };
  add("It was entered through", alert.evidence().entry_points(), describe_call);
  add("Its heaviest call into the core kernel was", alert.evidence().core_work(), describe_call);
  add(alert.has_measure() ? "Most of it was in" : "It ran most in", alert.evidence().processes(),
      describe_process);
  return findings;
}

}  // namespace kheat
