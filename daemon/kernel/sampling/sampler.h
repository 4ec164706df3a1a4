#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "daemon/base/polled_file.h"
#include "daemon/kernel/sampling/cpu_accounting.h"
#include "daemon/kernel/sampling/drain_pace.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/kernel/sampling/ring_fallback.h"
#include "daemon/kernel/sampling/sampler_program.h"
#include "daemon/kernel/sampling/sampling_events.h"

namespace kheat {

// The perf events and the BPF program together: a source of raw windows. Collector thread only.
class Sampler {
 public:
  // All must outlive it; `fallback` may be null. Sampling begins at once. Throws Error.
  Sampler(SamplingEvents& events, SamplerProgram& program, RingFallback* fallback);

  MonoTime window_start() const { return window_start_; }

  // Flips the tables, and gives all that was sampled since the last call.
  RawWindow drain();
  const DrainPace& pace() const { return pace_; }
  // What /proc/stat held when it was last read, which drain() does.
  std::string_view last_stat() const { return stat_.last(); }

  // At any time: see SamplingEvents::choose().
  std::vector<CpuChange> choose(CpuChoice cpus);
  // Call these after drain(), so that a window has one event and one frequency.
  std::vector<CpuChange> follow_cpus();
  void follow_settings(std::uint32_t wanted_frequency);
  // After any drain(): see SamplingEvents::follow_rates().
  void follow_rates(std::optional<CpuRates> rates);

  // See Window::without_nmi. It is known from the first sample on.
  bool is_without_nmi() const { return without_nmi_ && events_.event() == SamplingEvent::cycles; }

  void report(Health& health) const;

 private:
  void start_afresh(const std::vector<CpuChange>& changes);

  SamplingEvents& events_;
  SamplerProgram& program_;
  RingFallback* fallback_;
  PolledFile stat_{"/proc/stat"};
  MonoTime window_start_{};
  DrainPace pace_;
  std::map<unsigned, CpuAccounting> accounting_;
  std::vector<unsigned> stale_;     // left out since the last drain
  bool has_changed_event_ = false;  // so the tables may hold a sample of the other one
  bool without_nmi_ = false;
  std::uint64_t rows_ = 0;
  std::uint64_t stored_ = 0;
};

}  // namespace kheat
