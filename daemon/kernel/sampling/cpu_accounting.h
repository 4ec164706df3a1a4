#pragma once

#include <cstdint>
#include <optional>

#include "daemon/kernel/cpus.h"
#include "daemon/kernel/sampling/sampler_program.h"
#include "daemon/kernel/sampling/sampling_events.h"

namespace kheat {

// How the samples of a drain were taken.
struct SamplingMethod {
  SamplingEvent event = SamplingEvent::cpu_clock;
  bool throttled = false;    // see SamplingEvents::is_throttled()
  bool without_nmi = false;  // see Window::without_nmi
};

// Compares one CPU's samples with its perf event's count and its times in /proc/stat, drain after
// drain, to find what the samples cannot say: unseen samples, steal, busy time, how fast the event
// counted, and whether it works at all.
class CpuAccounting {
 public:
  // Starts when the CPU's event does.
  explicit CpuAccounting(std::optional<CpuTimes> times = {}) : times_(times) {}

  RawCpu settle(const DrainedCpu& drained, const CpuReading& reading,
                const std::optional<CpuTimes>& times, const SamplingMethod& method);

  // Call it when the CPU's event has been given another period.
  void restart_period();
  // The factor by which to multiply the periods of the last drain's samples. With frequency =
  // "auto", they then add up to what the event counted, less the withheld samples. Otherwise 1.
  double stretch() const { return stretch_; }

  // What has been wrong with the cycles counter for some seconds.
  std::optional<CounterFault> lasting_fault() const;
  // Whether the event stood still in the last drain, so that restarting it may help. cpu-clock does
  // on a CPU that rests: the kernel's rate limit counts samples from one tick to the next, and that
  // CPU has no tick. A counter does when it has lost an interrupt.
  bool was_paused() const { return paused_; }

 private:
  void add_times(const std::optional<CpuTimes>& times, RawCpu& cpu);
  std::uint64_t withheld(std::uint64_t counted, const DrainedCpu& drained, std::uint64_t period);
  void find_stretch(const DrainedCpu& drained, const CpuReading& reading, bool by_clock);
  std::uint64_t work_without_samples(Nanos excess, Nanos period, std::uint64_t most);
  void settle_clock(const DrainedCpu& drained, const CpuReading& reading, bool throttled,
                    RawCpu& cpu);
  void settle_cycles(const DrainedCpu& drained, const CpuReading& reading,
                     const SamplingMethod& method, RawCpu& cpu);
  bool may_have_paused(const CpuReading& reading, Nanos busy, bool throttled);
  Nanos time_without_counter(const DrainedCpu& drained, const CpuReading& reading, Nanos busy);

  std::optional<CpuTimes> times_;
  Nanos overstated_rest_{};
  std::int64_t unsampled_ = 0;  // counted, but in no sample's period so far

  std::int64_t unweighed_ = 0;  // counted, and neither withheld nor in a sample's weight so far
  double stretch_ = 1;

  bool paused_ = false;
  Nanos unsampled_work_{};  // in no sample, and not yet reported

  bool counts_at_rest_ = false;
  std::int64_t overstated_idle_ = 0;  // cycles
  Nanos busy_since_sample_{};
  double starved_ = 0;  // the part of a sample that is not yet reported
  std::optional<CounterFault> fault_;
  Nanos faulty_for_{};
};

}  // namespace kheat
