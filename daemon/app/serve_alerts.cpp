// The `kheat alerts` commands, and alerts in /metrics.
#include <fmt/core.h>

#include <limits>

#include "daemon/alerts/alert_views.h"
#include "daemon/alerts/alerter.h"
#include "daemon/app/config.h"
#include "daemon/app/core.h"
#include "daemon/app/features.h"
#include "daemon/query/report/parts.h"
#include "daemon/query/scan.h"
#include "daemon/server/metrics.h"

namespace kheat {
namespace {

constexpr TimeRange kAllTime{std::numeric_limits<WallTime>::min(),
                             std::numeric_limits<WallTime>::max()};
// Only alerts that are open have not ended before this.
constexpr TimeRange kFromNowOn{kAllTime.to, kAllTime.to};

v1::Coverage coverage_of(const Source& source) {
  return scan_windows(source, {.processes = false, .functions = false}, [](const WindowPtr&) {});
}

v1::AlertsAnswer current_alerts(const Core& core, const Alerter& alerter) {
  return alerter.read_book([config = core.config()](const AlertBook& book) {
    return list_alerts(book, config->alerts.rules);
  });
}

// Remembers which changes its follower has had, so none is missed or sent twice, even across a gap.
Core::Answer follow_alerts(const Core& core, const Alerter& alerter,
                           const v1::AlertsRequest& request) {
  return [&core, &alerter, request, seen = std::optional<std::uint64_t>()](const Source& source,
                                                                           Call& call) mutable {
    const bool first = !seen;
    std::uint64_t revision = 0;
    v1::AlertsAnswer answer = alerter.read_book([&, config = core.config()](const AlertBook& book) {
      revision = book.revision();
      return list_alerts(book, config->alerts.rules, seen);
    });
    select_alerts(answer, request.filter(),
                  first ? TimeRange{source.range.from, kAllTime.to} : kAllTime, 0);
    if (first || !answer.rows().empty()) {
      *answer.mutable_coverage() = coverage_of(source);
      call.send(answer);
    }
    // Last, since the pool may run this again.
    seen = revision;
  };
}

void answer_alerts(Core& core, const Alerter& alerter, const v1::AlertsRequest& request,
                   CallPtr call) {
  if (request.open_only()) {
    v1::AlertsAnswer answer = current_alerts(core, alerter);
    select_alerts(answer, request.filter(), kFromNowOn, request.limit());
    call->send(answer);
  } else if (request.range().follow()) {
    core.answer_range(request.range(), kDay, Effort::table, std::move(call),
                      follow_alerts(core, alerter, request));
  } else {
    core.answer_range(request.range(), kDay, Effort::table, std::move(call),
                      [&core, &alerter, request](const Source& source, Call& to) {
                        const v1::Coverage coverage = coverage_of(source);
                        v1::AlertsAnswer answer = current_alerts(core, alerter);
                        select_alerts(answer, request.filter(), source.range, request.limit());
                        *answer.mutable_coverage() = coverage;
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

void write_alert_metrics(const v1::AlertsAnswer& alerts, Metrics& out) {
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
    parts.marks.push_back({alert.started_unix_ns(),
                           is_open(alert) ? range.to : alert.ended_unix_ns(), "alert",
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
  core.on_health([alerter](Health& health) { alerter->report(health); });
  core.on_metrics(
      [&core, alerter](Metrics& out) { write_alert_metrics(current_alerts(core, *alerter), out); });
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
        v1::AlertsAnswer answer = try_rules(core.config()->alerts.rules, source);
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
