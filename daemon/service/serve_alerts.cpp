// The `kheat alerts` commands, and alerts in /metrics.
#include <fmt/core.h>

#include "daemon/alerts/alert_views.h"
#include "daemon/alerts/alerter.h"
#include "daemon/config/alert_config.h"
#include "daemon/config/config.h"
#include "daemon/export/html/parts.h"
#include "daemon/query/engine/scan.h"
#include "daemon/server/metrics.h"
#include "daemon/service/core.h"
#include "daemon/service/features.h"

namespace kheat {
namespace {

constexpr TimeRange kAllTime{WallTime::min(), WallTime::max()};
// Only alerts that are open have not ended before this.
constexpr TimeRange kFromNowOn{kAllTime.to, kAllTime.to};

v1::AlertsAnswer live_alerts(const AlertBook& book, const Config& config, const RuleHost& host,
                             std::optional<std::uint64_t> revision = {}) {
  v1::AlertsAnswer answer = list_alerts(book, config.alerts.rules, revision);
  mark_unable_rules(answer, config.alerts.rules, host);
  return answer;
}

v1::AlertsAnswer current_alerts(const Core& core, const Alerter& alerter) {
  return alerter.read_book([config = core.config(), host = this_rule_host()](
                               const AlertBook& book) { return live_alerts(book, *config, host); });
}

// Adds what the range held, and what no rule would have seen in it.
void describe_alerts_range(const Core& core, const Alerter& alerter, const v1::Filter& filter,
                           const Source& source, v1::AlertsAnswer& answer) {
  KnownCode known;
  const bool filtered = !filter.modules().empty();
  if (filtered) known.add(source);
  *answer.mutable_coverage() =
      scan_windows(source, {.processes = false, .functions = false}, [&](const WindowPtr& window) {
        if (filtered) known.add(*window);
      });
  alerter.add_bounds(*answer.mutable_coverage(), source.range);
  mark_unwatched(answer, filter, core.config()->alerts.rules, known);
}

// Reads no history, so that monitoring gets its answer at once.
v1::AlertsAnswer open_alerts(const Core& core, const Alerter& alerter,
                             const v1::AlertsRequest& request) {
  const std::shared_ptr<const Config> config = core.config();
  v1::AlertsAnswer answer = current_alerts(core, alerter);
  select_alerts(answer, request.filter(), kFromNowOn, request.limit());
  KnownCode known;
  if (!request.filter().modules().empty()) known.add(core.loaded_images());
  mark_unwatched(answer, request.filter(), config->alerts.rules, known);
  for (const std::string& sentence : alerter.untested()) answer.add_untested(sentence);
  if (config->sampling.pid) answer.set_scope_pid(*config->sampling.pid);
  return answer;
}

// Remembers which changes its follower has had, so none is missed or sent twice, even across a gap.
Core::Answer follow_alerts(const Core& core, const Alerter& alerter,
                           const v1::AlertsRequest& request) {
  return [&core, &alerter, request, seen = std::optional<std::uint64_t>()](const Source& source,
                                                                           Call& call) mutable {
    const bool first = !seen;
    std::uint64_t revision = 0;
    v1::AlertsAnswer answer = alerter.read_book(
        [&, config = core.config(), host = this_rule_host()](const AlertBook& book) {
          revision = book.revision();
          return live_alerts(book, *config, host, seen);
        });
    select_alerts(answer, request.filter(),
                  first ? TimeRange{source.range.from, kAllTime.to} : kAllTime, 0);
    if (first || !answer.rows().empty()) {
      if (!first) answer.clear_untested();
      describe_alerts_range(core, alerter, first ? request.filter() : v1::Filter(), source, answer);
      call.send(answer);
    }
    // Last, since the pool may run this again.
    seen = revision;
  };
}

void answer_alerts(Core& core, const Alerter& alerter, const v1::AlertsRequest& request,
                   CallPtr call) {
  if (request.open_only()) {
    call->send(open_alerts(core, alerter, request));
  } else if (request.range().follow()) {
    core.answer_range(request.range(), kDay, Effort::table, std::move(call),
                      follow_alerts(core, alerter, request));
  } else {
    core.answer_range(request.range(), kDay, Effort::table, std::move(call),
                      [&core, &alerter, request](const Source& source, Call& to) {
                        v1::AlertsAnswer answer = current_alerts(core, alerter);
                        select_alerts(answer, request.filter(), source.range, request.limit());
                        describe_alerts_range(core, alerter, request.filter(), source, answer);
                        to.send(answer);
                      });
  }
}

v1::Alert find_alert(const AlertBook& book, std::uint64_t id) {
  if (const AlertBook::Entry* entry = book.find(id)) return entry->with_evidence();
  throw Error(fmt::format("there is no alert {}", id),
              id > 0 && id <= book.last_id()
                  ? fmt::format("only the newest {} are kept", AlertBook::kMostResolved)
                  : "none with that id has been raised",
              "list them with: kheat alerts --since 30d");
}

void write_alert_metrics(const Core& core, const Alerter& alerter, Metrics& out) {
  const std::shared_ptr<const Config> config = core.config();
  // In one reading, so that the counter never moves before the gauge.
  const auto [alerts, fired] =
      alerter.read_book([&config, host = this_rule_host()](const AlertBook& book) {
        return std::pair(live_alerts(book, *config, host), book.fired());
      });
  out.counter("kheat_alerts_fired_total", "Alerts that have fired, however briefly.");
  for (const AlertRule& rule : config->alerts.rules) {
    const auto count = fired.find(rule.name);
    out.add(count == fired.end() ? 0 : static_cast<double>(count->second),
            {{"rule", rule.name}, {"severity", rule.severity}});
  }
  out.gauge("kheat_alert_rule_state", "1 for the state that a rule is in.");
  for (const v1::RuleStatus& rule : alerts.rules()) {
    for (const std::string_view state : {"ok", "firing", "blind", "disabled"}) {
      out.add(rule.state() == state ? 1 : 0, {{"rule", rule.name()}, {"state", state}});
    }
  }
  out.gauge("kheat_alert_firing", "1 for each alert that is firing.");
  for (const v1::Alert& alert : alerts.rows()) {
    if (alert.state() != "firing") continue;
    out.add(1, {{"rule", alert.rule()},
                {"module", alert.module()},
                {"kind", alert.kind()},
                {"severity", alert.severity()}});
  }
}

void mark_alerts(v1::AlertsAnswer alerts, ReportParts& parts) {
  constexpr std::uint32_t kMostMarks = 50;
  const TimeRange range = parts.source.range;
  select_alerts(alerts, {}, range, kMostMarks);
  for (const v1::Alert& alert : alerts.rows()) {
    parts.marks.push_back({wall_from_ns(alert.started_unix_ns()),
                           is_open(alert) ? range.to : wall_from_ns(alert.ended_unix_ns()), "alert",
                           alert.rule() + ": " + alert.summary()});
  }
}

void serve_live_alerts(Core& core) {
  const std::shared_ptr<const Config> config = core.config();
  const auto alerter = std::make_shared<Alerter>(
      Alerter::Surroundings{core.archive(), config->history.state_dir, !config->sampling.pid},
      config->alerts);
  core.on_window([alerter](const WindowPtr& window) {
    alerter->offer(window);
    return true;
  });
  core.on_reload([&core, alerter] { alerter->reconfigure(core.config()->alerts); });
  core.on_health([&core, alerter](Health& health) {
    // A rule on cycles that are not counted is blind, and the alerter reports that itself.
    for (std::string& warning : rule_warnings(core.config()->alerts.rules, this_rule_host())) {
      health.problems.push_back(std::move(warning));
    }
    alerter->report(health);
  });
  core.on_metrics([&core, alerter](Metrics& out) { write_alert_metrics(core, *alerter, out); });
  core.on_report([&core, alerter](const Peer&, ReportParts& parts) {
    mark_alerts(current_alerts(core, *alerter), parts);
  });

  Router& router = core.router();
  router.on<v1::AlertsRequest>([&core, alerter](const v1::AlertsRequest& request, CallPtr call) {
    answer_alerts(core, *alerter, request, std::move(call));
  });
  router.on<v1::ShowAlertRequest>([alerter](const v1::ShowAlertRequest& request,
                                            const CallPtr& call) {
    call->send(
        alerter->read_book([&](const AlertBook& book) { return find_alert(book, request.id()); }));
  });
  router.on<v1::TestSinksRequest>([alerter](const v1::TestSinksRequest&, const CallPtr& call) {
    alerter->test_sinks([call](const v1::TestSinksAnswer& answer) { call->send(answer); });
  });
}

// A recording holds samples and no alerts, so it shows what the rules make of those.
void serve_recorded_alerts(Core& core) {
  core.serve_view<v1::AlertsRequest>(
      [&core](const v1::AlertsRequest& request, const Source& source) {
        v1::AlertsAnswer answer = try_rules(core.config()->alerts.rules, source, request.filter());
        select_alerts(answer, request.filter(), request.open_only() ? kFromNowOn : kAllTime,
                      request.limit());
        return answer;
      },
      Effort::stacks);
  const auto refuse = [](const auto&, const CallPtr&) {
    throw Error("a recording has neither alerts nor sinks", {},
                "ask the service: leave out --file");
  };
  core.router().on<v1::ShowAlertRequest>(refuse);
  core.router().on<v1::TestSinksRequest>(refuse);
}

}  // namespace

void serve_alerts(Core& core) {
  core.collector() != nullptr ? serve_live_alerts(core) : serve_recorded_alerts(core);
  core.serve_view<v1::TryRuleRequest>(
      [&core](const v1::TryRuleRequest& request, const Source& source) {
        v1::AlertsAnswer answer =
            try_rules(rules_to_try(request, core.config()->alerts.rules), source);
        select_alerts(answer, {}, kAllTime, request.limit());
        return answer;
      },
      Effort::stacks, kDay);
}

}  // namespace kheat
