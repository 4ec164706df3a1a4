#include "daemon/kernel/raw_samples.h"

#include <algorithm>
#include <iterator>

namespace kheat {

void RawWindow::extend(RawWindow next) {
  end = next.end;
  rows.insert(rows.end(), next.rows.begin(), next.rows.end());
  std::move(next.addresses.begin(), next.addresses.end(), std::back_inserter(addresses));
  for (const RawCpu& cpu : next.cpus) {
    const auto at = std::partition_point(cpus.begin(), cpus.end(), [&](const RawCpu& known) {
      return known.tally.cpu < cpu.tally.cpu;
    });
    if (at == cpus.end() || at->tally.cpu != cpu.tally.cpu) {
      cpus.insert(at, cpu);
      continue;
    }
    at->tally += cpu.tally;
    at->busy_period += cpu.busy_period;
    at->busy_time += cpu.busy_time;
  }
}

}  // namespace kheat
