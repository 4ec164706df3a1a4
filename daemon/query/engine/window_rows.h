#pragma once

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

  // A sum of this window's CPU time, in nanoseconds, as a threshold should see it. Thresholds allow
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
