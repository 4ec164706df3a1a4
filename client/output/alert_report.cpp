#include "client/output/alert_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "common/source_place.h"
#include "common/text.h"

namespace kheat {
namespace {

using CostShares = google::protobuf::RepeatedPtrField<v1::CostShare>;

// "12:06:59  98%  process nft, function nf_tables_commit".
std::string gist_line(const v1::Alert& alert, std::string_view lead, const v1::Gist& gist,
                      WallTime now) {
  return fmt::format("{:<10}{}  {:>6}  {}\n", lead,
                     format_moment(wall_from_ns(gist.time_unix_ns()), now),
                     rate_text(gist.cores(), alert.unit()), printable(gist.cause()));
}

std::string_view latest_word(const v1::Alert& alert) {
  return alert.state() == "firing" ? "Now" : "Last";
}

template <typename List, typename Describe>
std::string shares_section(std::string_view title, const List& shares, std::string_view unit,
                           Describe describe) {
  if (shares.empty()) return {};
  std::string text = fmt::format("\n{}\n", title);
  for (const auto& share : shares) {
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
  return name_with_place(share) + (share.via().empty() ? "" : ", called by " + share.via());
}

std::string describe_line(const v1::ScriptLine& line) { return name_with_place(line); }

std::string describe_process(const v1::CostShare& share) {
  std::string text = share.name();
  if (share.has_pid()) text += fmt::format(", pid {}", share.pid());
  if (!share.via().empty() && share.via() != "/") text += ", in " + share.via();
  return text + (share.interrupted() ? " (interrupted)" : "");
}

std::string evidence_report(const v1::Alert& alert, std::string_view title,
                            const v1::Evidence& evidence, WallTime now) {
  const std::string& unit = alert.unit();
  std::string text =
      fmt::format("\n== {}: {} from {} to {}\n\n", title, rate_text(evidence.cores(), unit),
                  format_moment(wall_from_ns(evidence.from_unix_ns()), now),
                  format_moment(wall_from_ns(evidence.to_unix_ns()), now));
  if (!evidence.contexts().empty()) {
    text += "Contexts  " + shares_inline(evidence.contexts(), unit) + '\n';
  }
  if (!evidence.cpus().empty()) text += "CPUs      " + shares_inline(evidence.cpus(), unit) + '\n';
  if (!evidence.syscalls().empty()) {
    text += "Ways in   " + shares_inline(evidence.syscalls(), unit) + '\n';
  }
  if (evidence.entry_points().empty()) {
    text += shares_section("Running functions", evidence.functions(), unit, describe_call);
  }
  text += shares_section("Entry points", evidence.entry_points(), unit, describe_call);
  text += shares_section(
      alert.kind() == "function" ? "What it calls" : "Core kernel work that it asks for",
      evidence.core_work(), unit, describe_call);
  text += shares_section("Its own code", evidence.own_code(), unit, describe_call);
  text += shares_section("Processes", evidence.processes(), unit, describe_process);
  text += shares_section("Script lines behind it", evidence.script_lines(), unit, describe_line);
  if (!evidence.stacks().empty()) text += "\nHottest stacks, the running function first\n";
  for (const v1::HotStack& stack : evidence.stacks()) {
    std::string lead = rate_text(stack.cores(), unit);
    for (auto frame = stack.frames().rbegin(); frame != stack.frames().rend(); ++frame) {
      text += fmt::format("{:>8}  {}\n", std::exchange(lead, ""), printable(*frame));
    }
  }
  return text;
}

std::string changes_report(const v1::Evidence& evidence, WallTime now) {
  std::string text = "\nLoads and unloads in the five minutes before\n";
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

}  // namespace

Nanos alert_length(const v1::Alert& alert, WallTime now) {
  const WallTime end = alert.ended_unix_ns() != 0 ? wall_from_ns(alert.ended_unix_ns()) : now;
  return std::max(end - wall_from_ns(alert.started_unix_ns()), 0ns);
}

std::string whole_of(const v1::Alert& alert) {
  return alert.has_measure() ? alert.whole() : "one CPU";
}

std::string usual_cost(const v1::Alert& alert) {
  return alert.usual_unknown() ? "unknown" : rate_text(alert.usual_cores(), alert.unit());
}

std::string gist_lines(const v1::Alert& alert, WallTime now) {
  return (alert.has_at_firing() ? gist_line(alert, "At firing", alert.at_firing(), now) : "") +
         (alert.has_latest() ? gist_line(alert, latest_word(alert), alert.latest(), now) : "");
}

std::string alert_report(const v1::Alert& alert, WallTime now) {
  std::string text =
      wrap(printable(fmt::format("Alert {}, {}: {}", alert.id(), alert.state(), alert.summary())));
  if (!alert.related().empty()) {
    text += wrap(
        printable(fmt::format("It is one incident with {}.", fmt::join(alert.related(), ", "))));
  }
  if (alert.has_explanation()) text += wrap(printable(alert.explanation()));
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
  text += gist_lines(alert, now);
  if (alert.has_command()) text += "More      " + printable(alert.command()) + '\n';
  if (alert.has_latest_evidence()) {
    text += evidence_report(alert, latest_word(alert), alert.latest_evidence(), now);
  }
  if (!alert.has_evidence()) {
    return text + "\nIts evidence at firing could not be gathered: see kheatd's log.\n";
  }
  return text + evidence_report(alert, "At firing", alert.evidence(), now) +
         changes_report(alert.evidence(), now);
}

std::vector<std::string> alert_findings(const v1::Alert& alert) {
  std::vector<std::string> findings{fmt::format("At {}, the rule {} ({}) found that {}.",
                                                format_rfc3339(wall_from_ns(alert.fired_unix_ns())),
                                                alert.rule(), alert.condition(), alert.summary())};
  const std::string whole = whole_of(alert).empty() ? "" : " of " + whole_of(alert);
  const auto add = [&](std::string_view lead, const auto& shares, auto describe) {
    if (shares.empty()) return;
    findings.push_back(fmt::format("{} {}: {}{}.", lead, describe(shares[0]),
                                   rate_text(shares[0].cores(), alert.unit()), whole));
  };
  add("It was entered through", alert.evidence().entry_points(), describe_call);
  add("Its heaviest call into the core kernel was", alert.evidence().core_work(), describe_call);
  add(alert.has_measure() ? "Most of it was in" : "It ran most in", alert.evidence().processes(),
      describe_process);
  add("The heaviest script line behind it was", alert.evidence().script_lines(), describe_line);
  if (alert.has_latest()) {
    findings.push_back(fmt::format("At {} it was led by {}.",
                                   format_rfc3339(wall_from_ns(alert.latest().time_unix_ns())),
                                   alert.latest().cause()));
  }
  return findings;
}

}  // namespace kheat
