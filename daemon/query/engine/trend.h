#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/window_rows.h"

namespace kheat {

// A measure's rate for each group, in equal steps, for sparklines. It spans the input's range, or
// the last minute before the range's end if that is longer and there is data that old. Over
// several hosts it spans only the range, and a step is the sum of their own rates. One thread.
class Trend {
 public:
  // With no steps it does nothing. It takes fewer than asked where windows are longer than a step.
  Trend(const QueryInput& input, std::uint32_t most_steps);

  bool wanted() const { return steps_ > 0; }
  TimeRange span() const { return span_; }
  Nanos step() const { return wanted() ? (span_.to - span_.from) / steps_ : 0ns; }

  // Gives the sink the rows of the part of the span that lies before the input's range.
  void scan_before(const QueryInput& input, const v1::Filter& filter, Needs needs,
                   RowSink& sink) const;

  void enter_host(const ScannedHost& host);
  // A window that straddles steps is shared among them.
  void enter(const WindowRows& window);
  void add(std::uint32_t group, std::int64_t value) {
    if (!shares_.empty()) spread(group, value);
  }

  // Oldest first. NaN for a step in which nothing was sampled, or nothing on the group's `host`.
  std::vector<float> cores(std::uint32_t group, const std::string& host = {}) const;

 private:
  struct Share {
    std::uint32_t step = 0;
    float part = 0;
  };

  void spread(std::uint32_t group, std::int64_t value);

  TimeRange span_;
  std::uint32_t steps_ = 0;
  std::vector<Share> shares_;   // of the current window
  std::vector<float> covered_;  // by step: nanoseconds for a time, or else seconds
  std::vector<float> values_;   // by group and step

  // With several hosts, `covered_` and `values_` are those of the current one.
  ScannedHost host_;
  std::map<std::string, std::vector<float>> covered_earlier_;  // by host, then as covered_
  std::vector<float> rates_earlier_;                           // as values_
};

}  // namespace kheat
