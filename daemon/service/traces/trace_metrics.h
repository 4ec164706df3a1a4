#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "daemon/model/window.h"

namespace kheat {

class Metrics;

// Totals of all that has been traced since the daemon started, for /metrics. Any thread.
class TraceMetrics {
 public:
  // Beyond this many series of one trace, new names count as [other].
  static constexpr std::size_t kMostSeries = 500;

  void add(const Window& window);
  void report(Metrics& metrics) const;

 private:
  using Labels = std::array<std::string, 3>;
  struct Sum {
    std::uint64_t count = 0;
    std::int64_t total = 0;
  };
  struct Totals {
    Nanos covered{};
    Nanos cost{};
    std::uint64_t lost = 0;
    std::map<Labels, Sum> series;
  };

  mutable std::mutex mutex_;
  std::map<Measure, Totals> measures_;
};

}  // namespace kheat
