#include <algorithm>

#include "daemon/export/export.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/services.h"
#include "daemon/service/traces/trace_losses.h"
#include "daemon/service/traces/trace_metrics.h"
#include "daemon/service/traces/traces.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

bool reaches_ahead(const v1::Range& range) {
  if (range.follow() || range.until_finished()) return true;
  if (range.has_for_ns()) {
    return !range.has_since_unix_ns() ||
           wall_from_ns(range.since_unix_ns()) > wall_now() - Nanos(range.for_ns());
  }
  return wall_from_ns(range.until_unix_ns()) > wall_now();
}

template <typename Request>
std::optional<Nanos> threshold_asked(const Request& request) {
  if constexpr (requires { request.has_threshold_ns(); }) {
    if (request.has_threshold_ns()) return Nanos(request.threshold_ns());
  }
  return std::nullopt;
}

// Serves a view of one trace, which is on while a range that lies ahead is being answered.
template <typename Request, typename View>
void serve_traced_view(RunningDaemon& daemon, const std::shared_ptr<Traces>& traces,
                       const std::string& trace, View view, Effort effort) {
  daemon.router().on<Request>([&daemon, traces, trace, view, effort](const Request& request,
                                                                     CallPtr call) {
    v1::Range range = request.range();
    if (daemon.collector() != nullptr && range.ByteSizeLong() == 0 &&
        !traces->is_always_on(trace)) {
      range.set_for_ns(kUsualRange.count());
    }
    Traces::Hold hold;
    if (reaches_ahead(range)) {
      hold = traces->hold({trace}, *call, threshold_asked(request));
      // What is wrong with the request shows now, and not after the wait.
      const WallTime now = wall_now();
      if (daemon.collector() != nullptr) view(request, QueryInput{daemon.archive(), {now, now}});
    }
    daemon.answer_range(range, kUsualRange, effort, std::move(call),
                        [view, request, hold = std::move(hold)](const QueryInput& input, Call& to) {
                          to.send(view(request, input));
                        });
  });
}

}  // namespace

std::shared_ptr<Traces> serve_traces(RunningDaemon& daemon) {
  auto traces = std::make_shared<Traces>(daemon.collector(), daemon.config()->trace);
  daemon.on_health([traces](Health& health) { traces->report(health); });
  daemon.on_reload([traces, &daemon] { traces->configure(daemon.config()->trace); });

  serve_traced_view<v1::LatencyRequest>(daemon, traces, "latency", latency_view, Effort::table);
  serve_traced_view<v1::OffCpuRequest>(daemon, traces, "latency", off_cpu_view, Effort::stacks);
  serve_traced_view<v1::InterruptsRequest>(daemon, traces, "irq", interrupts_view, Effort::table);
  serve_traced_view<v1::KvmRequest>(daemon, traces, "kvm", kvm_view, Effort::table);

  daemon.router().on<v1::TraceRequest>(
      [traces](const v1::TraceRequest& request, const CallPtr& call) {
        const std::vector<std::string> names(request.traces().begin(), request.traces().end());
        traces->lend(names, *call, threshold_asked(request));
        v1::TraceAnswer answer;
        answer.set_always(std::all_of(names.begin(), names.end(), [&](const std::string& name) {
          return traces->is_always_on(name);
        }));
        call->send(answer);
      });

  daemon.on_report([](const Peer& /*peer*/, ReportParts& parts) { add_trace_tables(parts); });

  const auto totals = std::make_shared<TraceMetrics>();
  const auto losses = std::make_shared<TraceLosses>();
  daemon.on_window([totals, losses](const WindowPtr& window) {
    totals->add(*window);
    losses->add(*window);
    return true;
  });
  daemon.on_health([losses](Health& health) { losses->report(health); });
  daemon.on_metrics([totals](Metrics& metrics) { totals->report(metrics); });
  return traces;
}

}  // namespace kheat
