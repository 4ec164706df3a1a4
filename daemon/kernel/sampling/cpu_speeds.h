#pragma once

#include <cstdint>
#include <map>

#include "daemon/kernel/sampling/raw_samples.h"

namespace kheat {

// Finds how fast each CPU's event counts while the CPU is busy, which turns periods into time.
//
// Cycles have no fixed length: clocks vary, and hybrid cores differ. The speed is what a CPU has
// counted over its last second or so of busy time, however many windows that took. So a
// lightly loaded CPU, most of whose windows have no sample, still shows all of its time. Collector
// thread only.
class CpuSpeeds {
 public:
  // Takes each window of each CPU in turn, and gives its count per nanosecond.
  double speed_in(const RawCpu& cpu, SamplingEvent event);

 private:
  struct Recent {
    double counted = 0;
    double nanos = 0;
  };

  SamplingEvent event_ = SamplingEvent::cpu_clock;
  std::map<std::uint16_t, Recent> cpus_;
};

}  // namespace kheat
