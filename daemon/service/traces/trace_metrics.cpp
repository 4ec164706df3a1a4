#include "daemon/service/traces/trace_metrics.h"

#include <algorithm>
#include <utility>

#include "daemon/model/trace_keys.h"
#include "daemon/server/metrics.h"

namespace kheat {
namespace {

// The first label has few values, so it stays when the others fold.
std::array<std::string, 3> labels_of_row(const Measure& measure, const TableKey& key,
                                         const Catalog& catalog) {
  const std::string& what = catalog.labels[key.what];
  if (measure == kWaits) return {std::string(kind_of_wait(key.flags)), what};
  if (measure == kInterrupts) {
    return {std::string(name_of(key.context)), what, catalog.images[key.charged].name};
  }
  if (measure == kLockWaits) {
    return {catalog.labels[key.subject], what, catalog.images[key.charged].name};
  }
  if (measure.is_event) {
    // User code has too many names for a label.
    return {measure.name, in_kernel(key.context) ? catalog.images[key.charged].name : "[user]"};
  }
  if (measure == kVmExits) return {what, catalog.labels[key.subject]};
  return {std::string(name_of(static_cast<VmTime>(key.flags))), catalog.labels[key.subject]};
}

}  // namespace

void TraceMetrics::add(const Window& window) {
  if (window.tables.empty()) return;
  const std::lock_guard lock(mutex_);
  for (const MeasureTable& table : window.tables) {
    Totals& totals = measures_[table.measure];
    totals.covered += table.covered;
    totals.cost += table.cost;
    totals.lost += table.lost;
    for (const TableRow& row : table.rows) {
      Labels labels = labels_of_row(table.measure, row.key, *window.catalog);
      if (totals.series.size() >= kMostSeries && !totals.series.contains(labels)) {
        labels[1] = labels[2] = kOtherName;
      }
      Sum& sum = totals.series[labels];
      sum.count += row.amounts.count;
      sum.total += row.amounts.total;
    }
  }
}

void TraceMetrics::report(Metrics& metrics) const {
  const std::lock_guard lock(mutex_);
  if (measures_.empty()) return;
  const auto per_trace = [&](std::string_view name, std::string_view help, auto value) {
    metrics.counter(name, help);
    for (const auto& [measure, totals] : measures_) {
      if (measure == kVmTime) continue;
      metrics.add(value(totals), {{"trace", measure.is_event ? measure.name : measure.trace}});
    }
  };
  per_trace("kheat_trace_seconds_total", "How long the trace has been on.",
            [](const Totals& totals) { return to_seconds(totals.covered); });
  per_trace("kheat_trace_cost_seconds_total", "The CPU time that the trace has taken.",
            [](const Totals& totals) { return to_seconds(totals.cost); });
  per_trace("kheat_trace_lost_total", "Occurrences that found no room.",
            [](const Totals& totals) { return static_cast<double>(totals.lost); });

  const auto family = [&](const Measure& measure, std::string_view name, std::string_view help,
                          std::array<std::string_view, 3> keys) {
    const auto found = measures_.find(measure);
    if (found == measures_.end()) return;
    metrics.counter(name, help);
    for (const auto& [labels, sum] : found->second.series) {
      const double value = name.ends_with("_seconds_total") ? measure.amount(sum.total)
                                                            : static_cast<double>(sum.count);
      if (keys[2].empty()) {
        metrics.add(value, {{keys[0], labels[0]}, {keys[1], labels[1]}});
      } else {
        metrics.add(value, {{keys[0], labels[0]}, {keys[1], labels[1]}, {keys[2], labels[2]}});
      }
    }
  };
  family(kWaits, "kheat_waits_total", "Waits that have ended.", {"kind", "cause"});
  family(kWaits, "kheat_wait_seconds_total", "Time that threads waited.", {"kind", "cause"});
  family(kInterrupts, "kheat_interrupts_total", "Runs of interrupt handlers.",
         {"context", "handler", "module"});
  family(kInterrupts, "kheat_interrupt_seconds_total", "Time in interrupt handlers.",
         {"context", "handler", "module"});
  family(kVmExits, "kheat_kvm_exits_total", "VM exits.", {"reason", "vm"});
  family(kVmExits, "kheat_kvm_exit_seconds_total", "Time in VM exits, less time halted.",
         {"reason", "vm"});
  family(kVmTime, "kheat_kvm_seconds_total", "Where the time of VMs went.", {"part", "vm"});
  family(kLockWaits, "kheat_lock_waits_total", "Waits for kernel locks.",
         {"kind", "lock", "module"});
  family(kLockWaits, "kheat_lock_wait_seconds_total", "Time in waits for kernel locks.",
         {"kind", "lock", "module"});

  bool is_declared = false;
  for (const auto& [measure, totals] : measures_) {
    if (!measure.is_event) continue;
    if (!std::exchange(is_declared, true)) {
      metrics.counter("kheat_events_total", "Perf events and tracepoints, while they are on.");
    }
    for (const auto& [labels, sum] : totals.series) {
      metrics.add(static_cast<double>(sum.total), {{"event", labels[0]}, {"module", labels[1]}});
    }
  }
}

}  // namespace kheat
