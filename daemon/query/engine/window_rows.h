#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "daemon/model/window.h"

namespace kheat {

// What one window holds of one measure.
struct WindowRows {
  WallTime start{};
  WallTime end{};
  Nanos covered{};             // how long the measure was on
  const Host* host = nullptr;  // null if history does not say
  std::shared_ptr<const Catalog> catalog;
  std::span<const Row> rows;

  // Only for CPU time.
  std::uint32_t frequency = 0;
  RateRange rates;
  std::span<const CpuTally> cpus;
  const HostFacts* facts = nullptr;
  std::span<const MeasureTable> beside;  // the window's other measures

  // Null for CPU time.
  const MeasureTable* table = nullptr;

  bool is_below_full_rate() const { return rates.varies() && rates.highest < frequency; }

  // A row's CPU time, in nanoseconds, as a threshold should see it. A sample of an idle CPU weighs
  // four times as much as others, and proves no more.
  double time_to_judge(const Row& row) const {
    const auto time = static_cast<double>(row.weight.value);
    if (!is_below_full_rate() || rates.lowest == rates.highest) return time;
    constexpr double kLongestPeriods = 1.1;
    return std::min(
        time, static_cast<double>(row.weight.samples) * kLongestPeriods * 1e9 / rates.highest);
  }

  // A sum of such times, as a threshold should see it. Thresholds allow
  // for the noise of the full rate. Below that rate, this takes off the rest of a standard
  // deviation.
  double less_extra_noise(double time) const {
    if (!is_below_full_rate()) return time;
    const auto deviation = [time](double rate) { return std::sqrt(time * 1e9 / rate); };
    return time - deviation(rates.highest) + deviation(frequency);
  }
};

inline WindowRows cpu_time_in(const Window& window) {
  return {window.start,   window.end,    window.covered,   window.host.get(),
          window.catalog, window.rows,   window.frequency, window.rates,
          window.cpus,    &window.facts, window.tables};
}

}  // namespace kheat
