// `kheat status`, and the same figures for /metrics.
#include <fmt/format.h>
#include <unistd.h>

#include <mutex>

#include "common/text.h"
#include "common/version.h"
#include "daemon/collect/auto_rate.h"
#include "daemon/collect/collector.h"
#include "daemon/config/config.h"
#include "daemon/push/pushes.h"
#include "daemon/query/engine/scan.h"
#include "daemon/server/metrics.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/services.h"
#include "daemon/service/status/own_cost.h"
#include "daemon/service/status/push_status.h"
#include "daemon/service/status/sample_totals.h"

namespace kheat {
namespace {

void describe_samples(const SampleTotals& totals, v1::StatusAnswer& status) {
  v1::Coverage& coverage = *status.mutable_coverage() = totals.all.coverage();
  coverage.set_cpus(totals.cpus);
  coverage.clear_left_out_cpus();
  coverage.clear_partly_sampled_cpus();
  if (!totals.left_out.empty()) coverage.set_left_out_cpus(format_cpu_list(totals.left_out));
  coverage.set_kernel_hidden(totals.kernel_hidden);
  // Gaps are for `kheat events`. Every reason is listed, so that its metric exists before a loss.
  coverage.clear_gaps();
  coverage.clear_omitted_gaps();
  for (std::size_t loss = 0; loss < kLossCount; ++loss) {
    (*coverage.mutable_lost_by_reason())[std::string(name_of(static_cast<Loss>(loss)))] += 0;
  }
  status.set_stored(coverage.samples() - coverage.idle() - coverage.lost());
  for (const std::string& problem : totals.problems()) status.add_problems(problem);
}

void describe_hosts(const Archive& hosts, v1::StatusAnswer& status) {
  const v1::Coverage& coverage = *status.mutable_coverage() =
      coverage_of({hosts, hosts.extent().value_or(TimeRange{})});
  status.set_stored(coverage.samples() - coverage.idle() - coverage.lost());
}

void describe_health(const Health& health, v1::StatusAnswer& status) {
  for (const FeatureState& feature : health.features) {
    v1::FeatureStatus& entry = *status.add_features();
    entry.set_name(valid_utf8(feature.name));
    entry.set_on(feature.on);
    entry.set_reason(valid_utf8(feature.reason));
    entry.set_fix(valid_utf8(feature.fix));
  }
  status.mutable_counters()->insert(health.counters.begin(), health.counters.end());
  for (const std::string& problem : health.problems) status.add_problems(valid_utf8(problem));
}

void describe_auto_rate(const AutoRateState& state, v1::AutoRateStatus& status) {
  status.set_level(std::string(kRateLevelNames.at(static_cast<std::size_t>(state.need.level))));
  status.set_frequency(state.frequency);
  status.set_reason(valid_utf8(state.need.reason));
  status.set_idle_cpus(state.idle_cpus);
  status.set_idle_frequency(state.idle_frequency);
  for (std::size_t level = 0; level < kRateLevelNames.size(); ++level) {
    (*status.mutable_seconds())[std::string(kRateLevelNames.at(level))] =
        to_seconds(state.time_at.at(level));
  }
}

class StatusService {
 public:
  explicit StatusService(RunningDaemon& daemon) : daemon_(daemon) {}

  void add(const Window& window) {
    const std::lock_guard lock(mutex_);
    totals_.add(window);
    // The first mark comes early, so that reading symbols at the start soon stops counting.
    const bool is_first = older_.time == newer_.time;
    if (mono_now() - newer_.time < (is_first ? 10 * kSecond : kMinute)) return;
    older_ = std::exchange(newer_, CostMark{.bpf_seconds = bpf_seconds().value_or(0)});
  }

  v1::StatusAnswer status() const {
    v1::StatusAnswer status;
    const Collector* collector = daemon_.collector();
    if (daemon_.archive().hosts().empty()) {
      describe_samples(collector != nullptr ? live_totals() : recorded_totals(), status);
    } else {
      describe_hosts(daemon_.archive(), status);
    }
    Health health = daemon_.health();
    if (const Pushes* pushes = daemon_.pushes()) {
      for (const PushProgress& push : pushes->progress()) {
        *status.add_pushes() = push_status_of(push);
      }
      pushes->report(health, mono_now());
    }
    describe_health(health, status);
    if (collector != nullptr) {
      if (const auto rate = collector->auto_rate()) {
        describe_auto_rate(*rate, *status.mutable_auto_rate());
      }
      const Nanos silence = mono_now() - std::max(collector->last_progress(), started_mono_);
      if (silence > 5 * kSecond) {
        status.add_problems(fmt::format("No samples have been collected for {}. Restart kheatd.",
                                        format_duration(silence)));
      }
    }
    status.set_healthy(status.problems().empty());
    status.set_version(version());
    status.set_pid(static_cast<std::uint32_t>(getpid()));
    status.set_started_unix_ns(ns_of(started_));
    status.set_mode(collector != nullptr ? "live" : "replay");
    if (const auto pid = daemon_.config()->sampling.pid) status.set_scope_pid(*pid);
    status.set_oldest_unix_ns(ns_of(daemon_.archive().extent().value_or(TimeRange{}).from));
    *status.mutable_cost() = own_cost();
    return status;
  }

 private:
  struct CostMark {
    MonoTime time = mono_now();
    double cpu_seconds = own_cpu_seconds();
    double bpf_seconds = 0;
  };

  std::optional<double> bpf_seconds() const {
    const Collector* collector = daemon_.collector();
    return collector != nullptr ? std::optional(to_seconds(collector->bpf_time())) : std::nullopt;
  }

  v1::OwnCost own_cost() const {
    v1::OwnCost cost = measure_own_cost();
    const std::lock_guard lock(mutex_);
    const CostMark& since = mono_now() - newer_.time >= 10 * kSecond ? newer_ : older_;
    const double elapsed = to_seconds(std::max(mono_now() - since.time, kSecond));
    cost.set_cpu_cores(std::max(cost.cpu_seconds() - since.cpu_seconds, 0.0) / elapsed);
    if (const std::optional<double> bpf = bpf_seconds()) {
      cost.set_bpf_seconds(*bpf);
      cost.set_bpf_cores((*bpf - since.bpf_seconds) / elapsed);
    }
    return cost;
  }

  SampleTotals live_totals() const {
    const std::lock_guard lock(mutex_);
    return totals_;
  }

  SampleTotals recorded_totals() const {
    SampleTotals totals;
    const Archive& archive = daemon_.archive();
    archive.scan(archive.extent().value_or(TimeRange{}), {.processes = false, .functions = false},
                 [&totals](const WindowPtr& window) {
                   totals.add(*window);
                   return true;
                 });
    return totals;
  }

  RunningDaemon& daemon_;
  const WallTime started_ = wall_now();
  const MonoTime started_mono_ = mono_now();
  mutable std::mutex mutex_;
  SampleTotals totals_;
  CostMark older_;
  CostMark newer_ = older_;
};

void write_status_metrics(const v1::StatusAnswer& status, Metrics& out) {
  const auto real = [](auto number) { return static_cast<double>(number); };
  const v1::Coverage& coverage = status.coverage();
  out.gauge("kheat_info", "The release, and the event that is sampled.")
      .add(1, {{"version", status.version()}, {"event", coverage.event()}});
  out.gauge("kheat_healthy", "1 if kheat status reports no problem.").add(status.healthy() ? 1 : 0);
  out.counter("kheat_covered_seconds_total", "Time that was sampled.")
      .add(coverage.covered_seconds());
  out.counter("kheat_samples_total", "Samples received.").add(real(coverage.samples()));
  out.counter("kheat_idle_samples_total", "Samples of an idle CPU.").add(real(coverage.idle()));
  out.counter("kheat_unseen_samples_total", "An estimate of the samples that the kernel withheld.")
      .add(real(coverage.unseen()));
  out.counter("kheat_lost_samples_total", "Samples that could not be stored.");
  for (const auto& [reason, count] : coverage.lost_by_reason()) {
    out.add(real(count), {{"reason", reason}});
  }
  out.counter("kheat_own_cpu_seconds_total", "CPU time of kheatd and its children.")
      .add(status.cost().cpu_seconds());
  out.counter("kheat_own_bpf_seconds_total", "Time in kheatd's BPF sampler.")
      .add(status.cost().bpf_seconds());
  if (status.has_auto_rate()) {
    out.counter("kheat_rate_level_seconds_total",
                "Time that the automatic rate was at each level.");
    for (const std::string_view level : kRateLevelNames) {
      out.add(status.auto_rate().seconds().at(std::string(level)), {{"level", level}});
    }
  }
  out.gauge("kheat_own_resident_bytes", "Resident memory of kheatd and its children.")
      .add(real(status.cost().resident_bytes()));
  out.gauge("kheat_feature_on", "1 if a feature works now. kheat status says why one does not.");
  std::map<std::string, bool> features;
  for (const v1::FeatureStatus& feature : status.features()) {
    features[feature.name()] = feature.on();
  }
  for (const auto& [name, on] : features) out.add(on ? 1 : 0, {{"feature", name}});
  out.gauge("kheat_internal", "The counters of kheat status. Their names may change.");
  for (const auto& [name, count] : status.counters()) out.add(real(count), {{"name", name}});
  write_push_metrics(status, out);
}

}  // namespace

void serve_status(RunningDaemon& daemon) {
  const auto service = std::make_shared<StatusService>(daemon);
  daemon.on_window([service](const WindowPtr& window) {
    service->add(*window);
    return true;
  });
  daemon.router().on<v1::StatusRequest>(
      [service](const v1::StatusRequest&, const CallPtr& call) { call->send(service->status()); });
  daemon.on_metrics([service](Metrics& out) { write_status_metrics(service->status(), out); });
}

}  // namespace kheat
