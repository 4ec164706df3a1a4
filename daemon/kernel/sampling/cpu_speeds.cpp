#include "daemon/kernel/sampling/cpu_speeds.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kheat {

double CpuSpeeds::speed_in(const RawCpu& cpu, SamplingEvent event) {
  constexpr Nanos kMemory = kSecond;
  // Until a CPU has been busy for longer, /proc/stat's steps of 10 ms say less than its usual
  // speed.
  constexpr double kTrustInUsual = (10 * kMillisecond).count();
  if (std::exchange(event_, event) != event) cpus_.clear();
  Recent& recent =
      cpus_.try_emplace(cpu.tally.cpu, Recent{cpu.usual * kTrustInUsual, kTrustInUsual})
          .first->second;
  const double kept = std::exp(-ratio(cpu.busy_time, kMemory));
  recent.counted = kept * recent.counted + static_cast<double>(cpu.busy_period);
  recent.nanos = kept * recent.nanos + static_cast<double>(cpu.busy_time.count());
  return std::max(cpu.slowest, std::min(recent.counted / recent.nanos, cpu.fastest));
}

}  // namespace kheat
