#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/kernel/sampling/sampler_program.h"

namespace kheat {

inline constexpr std::uint64_t kRingSampleType =
    PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;

// One CPU's plain perf samples, in the form that the BPF sampler gives: a row for each. Of a
// thread they know only the ids, and their user stacks are walked by frame pointer.
class RingSamples {
 public:
  explicit RingSamples(unsigned cpu);

  void take(const perf_event_header& header, std::string_view body);

  const DrainedCpu& counts() const { return counts_; }

  // Hands the rows to the window.
  void move_into(RawWindow& window);

 private:
  void take_sample(std::uint16_t mode, std::string_view body);

  DrainedCpu counts_;
  std::vector<RawRow> rows_;
  std::vector<std::vector<std::uint64_t>> addresses_;
};

}  // namespace kheat
