// The `kheat alerts` commands, and alerts in /metrics.
#include <fmt/format.h>

#include "daemon/alerts/alert_trial.h"
#include "daemon/alerts/alert_views.h"
#include "daemon/alerts/alerter.h"
#include "daemon/collect/collector.h"
#include "daemon/config/alert_config.h"
#include "daemon/config/config.h"
#include "daemon/export/html/parts.h"
#include "daemon/query/engine/scan.h"
#include "daemon/server/metrics.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"

namespace kheat {
namespace {

constexpr TimeRange kAllTime{WallTime::min(), WallTime::max()};
// A range that selects only the open alerts.
constexpr TimeRange kFromNowOn{kAllTime.to, kAllTime.to};

v1::AlertsAnswer live_alerts(const AlertLog& alert_log, const Config& config, const RuleHost& host,
                             std::optional<std::uint64_t> revision = {}) {
  v1::AlertsAnswer answer = list_alerts(alert_log, config.alerts.rules, revision);
  mark_unable_rules(answer, config.alerts.rules, host);
  return answer;
}

v1::AlertsAnswer current_alerts(const RunningDaemon& daemon, const Alerter& alerter) {
  return alerter.read_log(
      [config = daemon.config(), host = this_rule_host()](const AlertLog& alert_log) {
        return live_alerts(alert_log, *config, host);
      });
}

// Adds what the range held, and what no rule would have seen in it.
void describe_alerts_range(const RunningDaemon& daemon, const Alerter& alerter,
                           const SubjectPatterns& asked, const QueryInput& input,
                           v1::AlertsAnswer& answer) {
  KnownCode known;
  const bool filtered = asked.contains(SubjectKey::module);
  if (filtered) {
    known.add(input);
    known.add(alerter.builtins());
  }
  *answer.mutable_coverage() =
      scan_windows(input, {.processes = false, .functions = false}, [&](const WindowPtr& window) {
        if (filtered) known.add(*window);
      });
  alerter.add_bounds(*answer.mutable_coverage(), input.range);
  mark_unwatched(answer, asked, daemon.config()->alerts.rules, known);
}

// Reads no history, so that monitoring gets its answer at once.
v1::AlertsAnswer open_alerts(const RunningDaemon& daemon, const Alerter& alerter,
                             const v1::AlertsRequest& request) {
  const std::shared_ptr<const Config> config = daemon.config();
  const SubjectPatterns asked = subjects_asked_by(request);
  v1::AlertsAnswer answer = current_alerts(daemon, alerter);
  select_alerts(answer, asked, kFromNowOn, request.limit());
  KnownCode known;
  if (asked.contains(SubjectKey::module)) {
    known.add(daemon.loaded_images());
    known.add(alerter.builtins());
  }
  mark_unwatched(answer, asked, config->alerts.rules, known);
  for (const std::string& sentence : alerter.untested()) answer.add_untested(sentence);
  if (config->sampling.pid) answer.set_scope_pid(*config->sampling.pid);
  return answer;
}

// Remembers which changes its follower has had, so none is missed or sent twice, even across a gap.
RunningDaemon::Answer follow_alerts(const RunningDaemon& daemon, const Alerter& alerter,
                                    const v1::AlertsRequest& request) {
  return [&daemon, &alerter, asked = subjects_asked_by(request),
          seen = std::optional<std::uint64_t>()](const QueryInput& input, Call& call) mutable {
    const bool first = !seen;
    std::uint64_t revision = 0;
    v1::AlertsAnswer answer = alerter.read_log(
        [&, config = daemon.config(), host = this_rule_host()](const AlertLog& alert_log) {
          revision = alert_log.revision();
          return live_alerts(alert_log, *config, host, seen);
        });
    select_alerts(answer, asked, first ? TimeRange{input.range.from, kAllTime.to} : kAllTime, 0);
    if (first || !answer.rows().empty()) {
      if (!first) answer.clear_untested();
      describe_alerts_range(daemon, alerter, first ? asked : SubjectPatterns(), input, answer);
      call.send(answer);
    }
    // Last, since the pool may run this again.
    seen = revision;
  };
}

void answer_alerts(RunningDaemon& daemon, const Alerter& alerter, const v1::AlertsRequest& request,
                   CallPtr call) {
  check_hosts(daemon.archive(), request.filter());
  if (request.open_only()) {
    call->send(open_alerts(daemon, alerter, request));
  } else if (request.range().follow()) {
    daemon.answer_range(request.range(), kDay, Effort::table, std::move(call),
                        follow_alerts(daemon, alerter, request));
  } else {
    daemon.answer_range(request.range(), kDay, Effort::table, std::move(call),
                        [&daemon, &alerter, asked = subjects_asked_by(request),
                         limit = request.limit()](const QueryInput& input, Call& to) {
                          v1::AlertsAnswer answer = current_alerts(daemon, alerter);
                          select_alerts(answer, asked, input.range, limit);
                          describe_alerts_range(daemon, alerter, asked, input, answer);
                          to.send(answer);
                        });
  }
}

v1::Alert find_alert(const AlertLog& alert_log, std::uint64_t id) {
  if (const AlertLog::Entry* entry = alert_log.find(id)) return entry->with_evidence();
  throw Error(fmt::format("there is no alert {}", id),
              id > 0 && id <= alert_log.last_id()
                  ? fmt::format("only the newest {} are kept", AlertLog::kMostResolved)
                  : "none with that id has been raised",
              "list them with: kheat alerts --since 30d");
}

void write_alert_metrics(const RunningDaemon& daemon, const Alerter& alerter, Metrics& out) {
  const std::shared_ptr<const Config> config = daemon.config();
  // In one reading, so that the counter never moves before the gauge.
  const auto [alerts, fired] =
      alerter.read_log([&config, host = this_rule_host()](const AlertLog& alert_log) {
        return std::pair(live_alerts(alert_log, *config, host), alert_log.fired());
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
  out.gauge("kheat_alert_incident", "The id of each firing alert's incident.");
  for (const v1::Alert& alert : alerts.rows()) {
    if (alert.state() != "firing") continue;
    out.add(static_cast<double>(alert.incident()),
            {{"rule", alert.rule()}, {"module", alert.module()}, {"kind", alert.kind()}});
  }
}

void mark_alerts(v1::AlertsAnswer alerts, ReportParts& parts) {
  constexpr std::uint32_t kMostMarks = 50;
  const TimeRange range = parts.input.range;
  select_alerts(alerts, {}, range, kMostMarks);
  for (const v1::Alert& alert : alerts.rows()) {
    parts.marks.push_back({wall_from_ns(alert.started_unix_ns()),
                           is_open(alert) ? range.to : wall_from_ns(alert.ended_unix_ns()), "alert",
                           alert.rule() + ": " + alert.summary()});
  }
}

void serve_live_alerts(RunningDaemon& daemon) {
  const std::shared_ptr<const Config> config = daemon.config();
  const auto alerter = std::make_shared<Alerter>(
      Alerter::Surroundings{.archive = daemon.archive(),
                            .state_dir = config->history.state_dir,
                            .whole_host = !config->sampling.pid,
                            .raise_rate = daemon.collector()->rate_raiser()},
      config->alerts);
  daemon.on_window([alerter](const WindowPtr& window) {
    alerter->offer(window);
    return true;
  });
  daemon.on_reload([&daemon, alerter] { alerter->reconfigure(daemon.config()->alerts); });
  daemon.on_health([&daemon, alerter](Health& health) {
    // A rule on cycles that are not counted is blind, and the alerter reports that itself.
    for (std::string& warning : rule_warnings(daemon.config()->alerts.rules, this_rule_host())) {
      health.problems.push_back(std::move(warning));
    }
    alerter->report(health);
  });
  daemon.on_metrics(
      [&daemon, alerter](Metrics& out) { write_alert_metrics(daemon, *alerter, out); });
  daemon.on_report([&daemon, alerter](const Peer&, ReportParts& parts) {
    mark_alerts(current_alerts(daemon, *alerter), parts);
  });

  Router& router = daemon.router();
  router.on<v1::AlertsRequest>([&daemon, alerter](const v1::AlertsRequest& request, CallPtr call) {
    answer_alerts(daemon, *alerter, request, std::move(call));
  });
  router.on<v1::ShowAlertRequest>(
      [alerter](const v1::ShowAlertRequest& request, const CallPtr& call) {
        call->send(alerter->read_log(
            [&](const AlertLog& alert_log) { return find_alert(alert_log, request.id()); }));
      });
  router.on<v1::TestSinksRequest>([alerter](const v1::TestSinksRequest&, const CallPtr& call) {
    alerter->test_sinks([call](const v1::TestSinksAnswer& answer) { call->send(answer); });
  });
}

// A recording holds samples and no alerts, so it shows the alerts that the rules would have raised.
void serve_recorded_alerts(RunningDaemon& daemon) {
  serve_view<v1::AlertsRequest>(
      daemon,
      [&daemon](const v1::AlertsRequest& request, const QueryInput& input) {
        const SubjectPatterns asked = subjects_asked_by(request);
        v1::AlertsAnswer answer = try_rules(daemon.config()->alerts.rules, input, asked);
        select_alerts(answer, asked, request.open_only() ? kFromNowOn : kAllTime, request.limit());
        return answer;
      },
      {Effort::stacks});
  const auto refuse = [](const auto&, const CallPtr&) {
    throw Error("a recording has neither alerts nor sinks", {},
                "ask the service: leave out --file");
  };
  daemon.router().on<v1::ShowAlertRequest>(refuse);
  daemon.router().on<v1::TestSinksRequest>(refuse);
}

}  // namespace

void serve_alerts(RunningDaemon& daemon) {
  daemon.collector() != nullptr ? serve_live_alerts(daemon) : serve_recorded_alerts(daemon);
  serve_view<v1::TryRuleRequest>(
      daemon,
      [&daemon](const v1::TryRuleRequest& request, const QueryInput& input) {
        v1::AlertsAnswer answer =
            try_rules(rules_to_try(request, daemon.config()->alerts.rules), input);
        select_alerts(answer, {}, kAllTime, request.limit());
        return answer;
      },
      {Effort::stacks, kDay});
}

}  // namespace kheat
