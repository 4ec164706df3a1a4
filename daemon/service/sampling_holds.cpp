#include "daemon/service/sampling_holds.h"

#include <array>
#include <utility>

#include "daemon/alerts/alert_trial.h"
#include "daemon/collect/collector.h"
#include "daemon/service/ranges/ranges.h"
#include "kheat/v1/alerts.pb.h"

namespace kheat {

std::set<unsigned> cpus_named_by(const v1::TryRuleRequest& request) {
  if (request.cpus().empty()) return {};
  return cpus_sampled_for(rules_to_try(request, {}));
}

std::shared_ptr<const void> hold_sampling(RunningDaemon& daemon, const v1::Range& range,
                                          std::set<unsigned> cpus) {
  if (range.watching()) note_watcher(daemon);
  Collector* collector = daemon.collector();
  if (collector == nullptr || !reaches_ahead(range)) return nullptr;
  return std::make_shared<std::array<std::shared_ptr<const void>, 2>>(std::array{
      collector->hold_full_rate(), cpus.empty() ? nullptr : collector->hold_cpus(std::move(cpus))});
}

void note_watcher(RunningDaemon& daemon) {
  Collector* collector = daemon.collector();
  if (collector != nullptr && collector->auto_rate()) collector->hold_full_rate();
}

}  // namespace kheat
