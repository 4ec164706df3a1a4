#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "daemon/kernel/tracing/trace_tables.h"

namespace kheat {

// Turns the periods in an event's sites into the number of events that each site stands for.
//
// Where a CPU has thinned its occurrences (bpf/tracers/budget.bpf.h), it has still counted them. So
// the sites that were drawn share that count, and only their shares are estimates.
class EventTotals {
 public:
  // `running` is, by CPU, the share of the time in which the event had a counter, if not all.
  void estimate(TraceDrain& drain, const std::map<unsigned, double>& running = {});

 private:
  std::map<unsigned, std::uint64_t> unshared_;  // by CPU; they wait for a drain with a draw
};

}  // namespace kheat
