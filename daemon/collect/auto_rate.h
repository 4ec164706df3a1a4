#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "daemon/base/token_bucket.h"
#include "daemon/kernel/sampling/cpu_rates.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/rate_need.h"

namespace kheat {

inline constexpr std::array<std::string_view, 3> kRateLevelNames{"calm", "full", "evidence"};

// What `kheat status` shows of frequency = "auto".
struct AutoRateState {
  RateNeed need;
  std::uint32_t frequency = 0;
  std::uint32_t idle_frequency = 0;
  std::uint32_t idle_cpus = 0;
  std::array<Nanos, kRateLevelNames.size()> time_at{};  // by level
};

// Chooses the rates of frequency = "auto". A sample costs about the same at any rate, and much of
// that is the interrupt, so only taking fewer makes a calm host much cheaper to watch.
//
// The level is calm unless a need holds it up. A need lasts a few seconds, and whoever has it
// repeats it. Token buckets bound the two needs that a healthy host can have all day: BPF loads,
// and evidence for a cost that hovers at a threshold. CPUs that stay idle are sampled less, since
// each sample wakes them.
//
// Collector thread only; no I/O and no clock. O(CPUs) a window.
class AutoRate {
 public:
  static constexpr std::uint32_t kCalmFrequency = 19;
  static constexpr std::uint32_t kIdleFrequency = 5;

  // Starts at the full rate.
  explicit AutoRate(MonoTime now);

  void raise(const RateNeed& need, MonoTime now);
  // Call these with each window's events and CPUs.
  void note_loads(std::span<const Event> events, MonoTime now);
  void note_cpus(std::span<const RawCpu> cpus, SamplingEvent event);

  // Whether a need has come that the last choose() did not meet.
  bool must_rise(MonoTime now) const { return level_at(now) > state_.need.level; }
  CpuRates choose(MonoTime now);
  // As of the last choose().
  const AutoRateState& state() const { return state_; }

 private:
  struct Hold {
    MonoTime until{};
    std::string reason;
  };

  RateLevel level_at(MonoTime now) const;

  Hold full_;
  Hold evidence_;
  TokenBucket bpf_loads_{100 * kSecond, 3};
  TokenBucket evidence_windows_{20 * kSecond, 30};  // a token lasts two windows at most
  MonoTime loaded_until_{};
  std::map<unsigned, Nanos> idle_for_;
  MonoTime chosen_at_;
  AutoRateState state_;
};

}  // namespace kheat
