#include "daemon/export/export.h"
#include "daemon/helper/client/lister.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"
#include "daemon/service/traces/event_list.h"
#include "daemon/service/traces/trace_losses.h"
#include "daemon/service/traces/trace_metrics.h"
#include "daemon/service/traces/traces.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {

void serve_traces(RunningDaemon& daemon) {
  Traces* const traces = &daemon.traces();
  daemon.on_health([traces](Health& health) { traces->report(health); });
  daemon.on_reload([traces, &daemon] { traces->configure(daemon.config()->trace); });

  serve_view<v1::LatencyRequest>(daemon, latency_view, {.measure = &kWaits});
  const auto off_cpu = [](const v1::OffCpuRequest& request, const QueryInput& input,
                          const Peer& peer) {
    return off_cpu_view(request, input,
                        {.locate = code::locator_for(caller_of(peer), input.cancelled)});
  };
  serve_view<v1::OffCpuRequest>(daemon, off_cpu, {.effort = Effort::stacks, .measure = &kWaits});
  serve_view<v1::InterruptsRequest>(daemon, interrupts_view, {.measure = &kInterrupts});
  serve_view<v1::KvmRequest>(daemon, kvm_view, {.measure = &kVmExits});
  serve_view<v1::LocksRequest>(daemon, locks_view, {.measure = &kLockWaits});
  daemon.router().on<v1::EventListRequest>(
      [&daemon](const v1::EventListRequest& request, const CallPtr& call) {
        call->send(list_events(request, daemon));
      });
  daemon.router().on<v1::TraceRequest>(
      [traces, &daemon](const v1::TraceRequest& request, const CallPtr& call) {
        TraceNames names{{request.traces().begin(), request.traces().end()}};
        names.add_measure(request.measure());
        names.add_events(request.events());
        traces->lend(names, *call,
                     request.has_threshold_ns() ? std::optional(Nanos(request.threshold_ns()))
                                                : std::nullopt);
        v1::TraceAnswer answer;
        answer.set_always(traces->are_always_on(names));
        if (names.events.empty() || daemon.collector() == nullptr) return call->send(answer);
        // Waits for a window to be cut: see Traces::from_loan().
        v1::Range moment;
        moment.set_for_ns(1);
        daemon.answer_range(moment, kUsualRange, Effort::none, call,
                            [answer](const QueryInput&, Call& to) { to.send(answer); });
      });

  const auto totals = std::make_shared<TraceMetrics>();
  const auto losses = std::make_shared<TraceLosses>();
  daemon.on_window([totals, losses](const WindowPtr& window) {
    totals->add(*window);
    losses->add(*window);
    return true;
  });
  daemon.on_health([losses](Health& health) { losses->report(health); });
  daemon.on_metrics([totals](Metrics& metrics) { totals->report(metrics); });
}

}  // namespace kheat
