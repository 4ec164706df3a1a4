#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "daemon/model/archive.h"
#include "daemon/query/engine/window_rows.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// Adds up the windows' gaps, losses and settings, for an answer's coverage. O(rows) a window.
class CoverageTally {
 public:
  // Without a range, it is about the time from the first window to the last.
  CoverageTally() = default;
  // Of the CPUs that are left out, it names only the `selected` ones, if there are any.
  explicit CoverageTally(TimeRange range, std::vector<unsigned> selected = {})
      : range_(range), selected_(std::move(selected)) {}

  // Oldest first.
  void add(const Window& window, const WindowRows& measured);
  void add(const Window& window) { add(window, cpu_time_in(window)); }

  v1::Coverage coverage(const Resolution& resolution = {}, const Measure& measure = kCpuTime) const;

 private:
  struct CpuUse {
    Nanos sampled{};
    bool left_out = false;  // at some time
  };

  void add_cpus(const Window& window);
  CpuUse& use_of(unsigned cpu);
  void describe_cpus(v1::Coverage& coverage) const;

  std::optional<TimeRange> range_;
  std::vector<unsigned> selected_;
  std::optional<WallTime> newest_end_;
  v1::Coverage coverage_;  // the gaps, and what the windows' settings were
  CpuTally all_;
  RateRange rates_;
  Nanos missing_{};
  std::map<Bound, std::uint64_t> hurt_;
  std::vector<CpuUse> cpus_;
  Nanos covered_{};
  std::int64_t busy_ = 0;
  Nanos longest_{};
  bool saw_whole_machine_ = false;
};

// Lists the gap, unless it is so short that rounding and the `allowance` explain it.
void add_gap(TimeRange gap, Nanos allowance, v1::Coverage& coverage);

// A weight's value per second covered. A time is in seconds, so 1.0 is one busy CPU. 0 if nothing
// is covered.
double cores_of(std::int64_t value, const v1::Coverage& coverage);

// Gives a row of top, of modules or of a tree its counts, if the answer is about an event.
template <typename Row>
void set_counts(std::int64_t self, std::int64_t total, const v1::Coverage& coverage, Row& row) {
  if (!coverage.has_count()) return;
  row.set_self_count(static_cast<std::uint64_t>(self));
  row.set_total_count(static_cast<std::uint64_t>(total));
}

}  // namespace kheat
