#include "client/output/alert_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "client/output/alert_report.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/table.h"
#include "common/text.h"

namespace kheat {
namespace {

std::string alert_subject(const v1::Alert& alert) {
  if (alert.module().empty()) return "(no data)";
  const bool plain = alert.kind() == "module" || alert.kind() == "vmlinux";
  return plain ? alert.module() : alert.kind() + ":" + alert.module();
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
  return whole ? "nothing would have fired" : "not all was tested; the rest was quiet";
}

std::string incident_summary(const Incident& incident) {
  std::vector<std::string> others;
  for (const v1::Alert* alert : std::span(incident).subspan(1)) {
    others.push_back(alert_subject(*alert));
  }
  return incident.front()->summary() +
         (others.empty() ? "" : fmt::format(", in one incident with {}", fmt::join(others, ", ")));
}

std::string alerts_footer(const v1::AlertsAnswer& answer) {
  std::string text = alert_caveats(answer);
  if (std::cmp_less(incidents_of(answer).size(), answer.rows_size())) {
    text += "An alert marked + shares stacks with those above it: they are one incident.\n";
  }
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
  // A daemon that is older than findings gives no subject.
  const auto may_be_on_findings = [](const v1::RuleStatus& rule) {
    return rule.subject().empty() || rule.subject() == "finding";
  };
  if (!answer.trial() && !answer.rules().empty() &&
      std::ranges::none_of(answer.rules(), may_be_on_findings)) {
    text += "No rule watches the findings of kheat why: see `finding` in kheatd.toml(5).\n";
  }
  if (!answer.trial() && !answer.rows().empty()) {
    text +=
        fmt::format("For the evidence: kheat alerts show {}\n", incidents_of(answer)[0][0]->id());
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

std::vector<Incident> incidents_of(const v1::AlertsAnswer& answer) {
  std::vector<Incident> incidents;
  for (const v1::Alert& alert : answer.rows()) {
    const auto same = std::ranges::find_if(incidents, [&alert](const Incident& incident) {
      return alert.incident() != 0 && incident.front()->incident() == alert.incident();
    });
    (same != incidents.end() ? *same : incidents.emplace_back()).push_back(&alert);
  }
  const auto rank = [](const v1::Alert* alert) {
    return std::tuple(alert->state() == "firing", alert->kind() == "finding", alert->peak_cores());
  };
  for (Incident& incident : incidents) std::ranges::stable_sort(incident, std::greater(), rank);
  return incidents;
}

std::vector<std::string> firing_summaries(const v1::AlertsAnswer& answer) {
  std::vector<std::string> summaries;
  for (Incident& incident : incidents_of(answer)) {
    std::erase_if(incident, [](const v1::Alert* alert) { return alert->state() != "firing"; });
    if (!incident.empty()) summaries.push_back(incident_summary(incident));
  }
  return summaries;
}

std::string incident_stories(const v1::AlertsAnswer& answer, WallTime now) {
  constexpr int kMostStories = 3;
  std::string text;
  int told = 0;
  for (const Incident& incident : incidents_of(answer)) {
    const v1::Alert& lead = *incident.front();
    if (answer.trial() || lead.module().empty() || ++told > kMostStories) continue;
    text += wrap(printable(fmt::format("Alert {}: {}. {}", lead.id(), incident_summary(incident),
                                       lead.explanation())));
    text += gist_lines(lead, now);
    if (lead.has_command()) text += "More      " + printable(lead.command()) + '\n';
    text += '\n';
  }
  return text;
}

Table alerts_table(const v1::AlertsAnswer& answer, WallTime now) {
  Table table({{"ID", Align::right},
               {"STATE"},
               {"SUBJECT", Align::left, true},
               {"PEAK", Align::right},
               {"USUAL", Align::right},
               {"STARTED"},
               {"LASTED", Align::right},
               {"RULE", Align::left, true}});
  const WallTime end = answer.trial() ? wall_from_ns(answer.coverage().to_unix_ns()) : now;
  for (const Incident& incident : incidents_of(answer)) {
    for (const v1::Alert* its : incident) {
      const v1::Alert& alert = *its;
      const bool has_cost = !alert.module().empty();
      table.add({answer.trial() ? "" : std::to_string(alert.id()), alert.state(),
                 (its == incident.front() ? "" : "+ ") + alert_subject(alert),
                 has_cost ? rate_text(alert.peak_cores(), alert.unit()) : "",
                 has_cost ? usual_cost(alert) : "",
                 format_moment(wall_from_ns(alert.started_unix_ns()), now),
                 format_duration(alert_length(alert, end)), alert.rule()});
    }
  }
  return table;
}

std::string alerts_page(const v1::AlertsAnswer& answer, WallTime now) {
  const std::string range =
      hosts_heading(answer.coverage()) + describe_range(answer.coverage(), now);
  const std::string watched =
      fmt::format("{}, of which {} was sampled", range,
                  format_duration(scaled(kSecond, answer.coverage().covered_seconds())));
  if (answer.rows().empty()) {
    return fmt::format("{}\n{}", wrap(watched + ": " + quiet_verdict(answer) + '.'),
                       alerts_footer(answer));
  }
  return fmt::format(
      "{}{}\n\n{}\n{}{}", watched, answer.trial() ? ": what would have fired" : scale_note(answer),
      alerts_table(answer, now).text(), incident_stories(answer, now), alerts_footer(answer));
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
    const std::string related =
        alert.related().empty()
            ? ""
            : fmt::format(", in one incident with {}", fmt::join(alert.related(), ", "));
    text +=
        printable(fmt::format("{}  {:<8}  #{} {}: {}{}", format_moment(changed(alert), now),
                              alert.state(), alert.id(), alert.rule(), alert.summary(), related)) +
        '\n';
  }
  return text;
}

}  // namespace kheat
