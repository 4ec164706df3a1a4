#pragma once

#include <cstdint>
#include <optional>

#include "daemon/kernel/cpus.h"
#include "daemon/kernel/sampling/sampler_program.h"
#include "daemon/kernel/sampling/sampling_events.h"

namespace kheat {

// Compares one CPU's samples with its perf event's count and its times in /proc/stat, window after
// window, to find what the samples cannot say: unseen samples, steal, and busy time.
class CpuAccounting {
 public:
  // Starts when the CPU's event does.
  explicit CpuAccounting(std::optional<CpuTimes> times = {}) : times_(times) {}

  // `period` is that of cpu-clock, or 0 for cycles, whose period varies.
  RawCpu settle(const DrainedCpu& drained, const CpuReading& reading,
                const std::optional<CpuTimes>& times, std::uint64_t period);

 private:
  std::uint64_t unseen(const DrainedCpu& drained, std::uint64_t counted, std::uint64_t period);

  std::int64_t unsampled_ = 0;  // counted, but in no sample's period so far
  std::uint64_t longest_period_ = 0;
  std::optional<CpuTimes> times_;
  Nanos overstated_rest_{};
};

}  // namespace kheat
