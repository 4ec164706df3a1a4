#pragma once

#include <algorithm>
#include <cstdint>

#include "common/time.h"

namespace kheat {

// How many samples a CPU may take between drains. The stacks of Java and Python are often deeper
// than the tables are sized for. Draining sooner while they are costs other hosts no memory.
class DrainPace {
 public:
  // One CPU's samples since the last drain, and the share of its table of stacks that they filled.
  void note(std::uint64_t samples, double filled, MonoTime now) {
    if (filled <= kWantedShare / 2) return;
    const auto fit =
        static_cast<std::uint32_t>(static_cast<double>(samples) * kWantedShare / filled);
    if (fit > samples_ && now < until_) return;
    samples_ = std::max(fit, kFewestSamples);
    until_ = now + kMemory;
  }

  std::uint32_t samples(std::uint32_t usual, MonoTime now) const {
    return now < until_ ? std::min(usual, samples_) : usual;
  }

 private:
  // User stacks are cut from three quarters on.
  static constexpr double kWantedShare = 0.5;
  static constexpr std::uint32_t kFewestSamples = 25;
  static constexpr Nanos kMemory = 10 * kSecond;

  std::uint32_t samples_ = 0;
  MonoTime until_{};
};

}  // namespace kheat
