#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/engine/coverage_tally.h"

namespace kheat {

// What became of all samples so far, and what is going wrong with them lately. O(rows) a window.
struct SampleTotals {
  void add(const Window& window);

  // A sentence for each thing that spoils the last minute's numbers.
  std::vector<std::string> problems() const;

  CoverageTally all;

  // Of the newest window.
  std::uint32_t cpus = 0;
  std::vector<unsigned> left_out;
  bool kernel_hidden = false;

  // Sums that decay exponentially, so that they cover about the last minute.
  double recently_lost = 0;
  double recently_lost_in_tables = 0;
  double recently_stored = 0;
  std::map<Bound, double> recently_hurt;
};

}  // namespace kheat
