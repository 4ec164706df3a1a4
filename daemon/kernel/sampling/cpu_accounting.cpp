#include "daemon/kernel/sampling/cpu_accounting.h"

#include <algorithm>

namespace kheat {

RawCpu CpuAccounting::settle(const DrainedCpu& drained, const CpuReading& reading,
                             const std::optional<CpuTimes>& times, std::uint64_t period) {
  RawCpu cpu = drained.raw;
  cpu.tally.covered = reading.covered;
  cpu.tally.unseen = unseen(drained, reading.counted, period);

  cpu.busy_time = reading.covered;
  if (times && times_) {
    cpu.tally.steal = std::clamp(times->steal - times_->steal, 0ns, reading.covered);
    // /proc/stat moves in steps of 10 ms. Carrying an overshoot forward keeps the sums right.
    const Nanos resting = times->resting - times_->resting + overstated_rest_;
    const Nanos busy = reading.covered - cpu.tally.steal - resting;
    cpu.busy_time = std::clamp(busy, 0ns, reading.covered);
    overstated_rest_ = std::clamp(-busy, 0ns, 30 * kMillisecond);
  }
  times_ = times;
  return cpu;
}

std::uint64_t CpuAccounting::unseen(const DrainedCpu& drained, std::uint64_t counted,
                                    std::uint64_t period) {
  unsampled_ += static_cast<std::int64_t>(counted) - static_cast<std::int64_t>(drained.all_period);
  if (period == 0) {
    // The kernel shortens the period on a CPU that rests. A missed sample is one of a busy CPU.
    if (drained.all_samples > 0) {
      longest_period_ = std::max(longest_period_, drained.all_period / drained.all_samples);
    }
    period = longest_period_;
  }
  if (period == 0) return 0;

  // Up to one period has not yet run out, and one sample may have gone to the next window.
  const auto step = static_cast<std::int64_t>(period);
  unsampled_ = std::max(unsampled_, -step);
  const std::int64_t missed = std::max<std::int64_t>(unsampled_ / step - 1, 0);
  unsampled_ -= missed * step;
  return static_cast<std::uint64_t>(missed);
}

}  // namespace kheat
