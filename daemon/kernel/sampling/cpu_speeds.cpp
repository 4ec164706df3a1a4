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
  // However slow the past was, this window's count took no longer than the window.
  const double over_window = static_cast<double>(cpu.busy_period) /
                             static_cast<double>(std::max(cpu.tally.covered, 1ns).count());
  const double speed = std::max(recent.counted / recent.nanos, over_window);
  return std::max(cpu.slowest, std::min(speed, cpu.fastest));
}

}  // namespace kheat
