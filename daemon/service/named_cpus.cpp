#include "daemon/service/named_cpus.h"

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

std::shared_ptr<const void> sample_named_cpus(RunningDaemon& daemon, const v1::Range& range,
                                              std::set<unsigned> cpus) {
  Collector* collector = daemon.collector();
  if (collector == nullptr || cpus.empty() || !reaches_ahead(range)) return nullptr;
  return collector->hold_cpus(std::move(cpus));
}

}  // namespace kheat
