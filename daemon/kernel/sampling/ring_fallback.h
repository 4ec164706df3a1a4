#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "daemon/kernel/perf/perf_ring.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/kernel/sampling/sampler_program.h"
#include "daemon/kernel/sampling/sampling_events.h"

namespace kheat {

// The kernel skips a BPF sampler while a kprobe or classic tracepoint program runs, which hides
// exactly the tracers that cost most. A CPU with many unseen samples therefore gets a second,
// plain perf event. For as long as that sees clearly more, its samples take the place of the BPF
// sampler's on that CPU, so none counts twice. Collector thread only.
class RingFallback {
 public:
  // Both must outlive it.
  RingFallback(PerfCalls& calls, const SamplingEvents& events) : calls_(calls), events_(events) {}

  // The rows from `first_row` on are the BPF sampler's for this CPU. Replaces them, and their
  // counts, if the ring saw more.
  void correct(unsigned cpu, std::size_t first_row, RawWindow& window, DrainedCpu& counts);

  // Opens a ring if this much is unseen.
  void watch(const CpuTally& tally);

  bool has_rings() const;

  // For when a CPU's event is opened anew.
  void forget(unsigned cpu) { cpus_.erase(cpu); }

  void report(Health& health) const;

 private:
  struct Cpu {
    std::unique_ptr<PerfRing> ring;
    bool in_use = false;
    Nanos unused_for{};
    MonoTime doubted_until{};  // a ring has just shown that what is unseen here has another cause
  };

  void open(unsigned cpu);

  PerfCalls& calls_;
  const SamplingEvents& events_;
  std::map<unsigned, Cpu> cpus_;
  std::uint64_t samples_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace kheat
