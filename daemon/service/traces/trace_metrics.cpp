#include "daemon/service/traces/trace_metrics.h"

#include <algorithm>

#include "daemon/model/traced.h"
#include "daemon/server/metrics.h"

namespace kheat {
namespace {

// The first label has few values, so it stays when the others fold.
std::array<std::string, 3> labels_of_row(Trace trace, const TimedKey& key, const Catalog& catalog) {
  const std::string& what = catalog.labels[key.what];
  switch (trace) {
    case Trace::waits:
      return {std::string(kind_of_wait(key.flags)), what};
    case Trace::interrupts:
      return {(key.flags & kInterruptSoft) != 0 ? "softirq" : "hardirq", what,
              catalog.images[key.charged].name};
    case Trace::vm_exits:
      return {what, catalog.labels[key.subject]};
    case Trace::vm_time:
      break;
  }
  return {std::string(name_of(static_cast<VmTime>(key.flags))), catalog.labels[key.subject]};
}

}  // namespace

void TraceMetrics::add(const Window& window) {
  if (window.traces.empty()) return;
  const std::lock_guard lock(mutex_);
  for (const TimedTable& table : window.traces) {
    Totals& totals = traces_[table.trace];
    totals.covered += table.covered;
    totals.cost += table.cost;
    totals.lost += table.lost;
    for (const TimedRow& row : table.rows) {
      Labels labels = labels_of_row(table.trace, row.key, *window.catalog);
      if (totals.series.size() >= kMostSeries && !totals.series.contains(labels)) {
        labels[1] = labels[2] = kOtherName;
      }
      Sum& sum = totals.series[labels];
      sum.count += row.timing.count;
      sum.time += row.timing.total;
    }
  }
}

void TraceMetrics::report(Metrics& metrics) const {
  const std::lock_guard lock(mutex_);
  if (traces_.empty()) return;
  const auto per_trace = [&](std::string_view name, std::string_view help, auto value) {
    metrics.counter(name, help);
    for (const auto& [trace, totals] : traces_) {
      if (trace != Trace::vm_time) metrics.add(value(totals), {{"trace", name_of(trace)}});
    }
  };
  per_trace("kheat_trace_seconds_total", "How long the trace has been on.",
            [](const Totals& totals) { return to_seconds(totals.covered); });
  per_trace("kheat_trace_cost_seconds_total", "The CPU time that the trace has taken.",
            [](const Totals& totals) { return to_seconds(totals.cost); });
  per_trace("kheat_trace_lost_total", "Occurrences that found no room.",
            [](const Totals& totals) { return static_cast<double>(totals.lost); });

  const auto family = [&](Trace trace, std::string_view name, std::string_view help,
                          std::array<std::string_view, 3> keys) {
    const auto found = traces_.find(trace);
    if (found == traces_.end()) return;
    metrics.counter(name, help);
    for (const auto& [labels, sum] : found->second.series) {
      const double value =
          name.ends_with("_seconds_total") ? to_seconds(sum.time) : static_cast<double>(sum.count);
      if (keys[2].empty()) {
        metrics.add(value, {{keys[0], labels[0]}, {keys[1], labels[1]}});
      } else {
        metrics.add(value, {{keys[0], labels[0]}, {keys[1], labels[1]}, {keys[2], labels[2]}});
      }
    }
  };
  family(Trace::waits, "kheat_waits_total", "Waits that have ended.", {"kind", "cause"});
  family(Trace::waits, "kheat_wait_seconds_total", "Time that threads waited.", {"kind", "cause"});
  family(Trace::interrupts, "kheat_interrupts_total", "Runs of interrupt handlers.",
         {"context", "handler", "module"});
  family(Trace::interrupts, "kheat_interrupt_seconds_total", "Time in interrupt handlers.",
         {"context", "handler", "module"});
  family(Trace::vm_exits, "kheat_kvm_exits_total", "VM exits.", {"reason", "vm"});
  family(Trace::vm_exits, "kheat_kvm_exit_seconds_total", "Time in VM exits, less time halted.",
         {"reason", "vm"});
  family(Trace::vm_time, "kheat_kvm_seconds_total", "Where the time of VMs went.", {"part", "vm"});
}

}  // namespace kheat
