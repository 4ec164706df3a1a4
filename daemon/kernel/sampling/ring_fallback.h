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

// Recovers the samples that the kernel keeps from the BPF sampler.
//
// The kernel skips a BPF sampler while a kprobe or classic tracepoint program runs, which hides
// exactly the tracers that cost most. A plain perf event is not skipped. So when 8% of a CPU's
// samples are unseen, that CPU gets a second, plain event with a ring. For as long as the ring has
// clearly more than the BPF sampler, its samples replace the BPF sampler's on that CPU, so that
// none counts twice. They have less detail: user stacks follow frame pointers only, and threads'
// names are looked up afterwards. A ring that goes unused for 3 s is closed, and for the next
// minute it takes 30% to open another.
//
// KernelFeeds owns it, and Sampler calls it for each CPU at each drain. Collector thread only. A
// CPU without a ring costs next to nothing. A CPU with one costs 512 KiB and a second interrupt for
// each sample.
class RingFallback {
 public:
  // Both must outlive it.
  RingFallback(PerfCalls& calls, const SamplingEvents& events) : calls_(calls), events_(events) {}

  // The rows from `first_row` on are the BPF sampler's for this CPU. Replaces them, and their
  // counts, if the ring saw more.
  void correct(unsigned cpu, std::size_t first_row, RawWindow& window, DrainedCpu& counts);

  // Opens a ring on the tally's CPU if enough of its samples were unseen.
  void watch(const CpuTally& tally);

  bool has_rings() const;

  // For when a CPU's event is opened anew.
  void forget(unsigned cpu) { cpus_.erase(cpu); }
  // For when only its period has changed. A ring that is in use stays so.
  void follow_period(unsigned cpu);

  void report(Health& health) const;

 private:
  struct Cpu {
    std::unique_ptr<PerfRing> ring;
    bool in_use = false;
    Nanos unused_for{};
    MonoTime doubted_until{};  // until then a ring opens less readily: the last one found no more
  };

  // Null if it cannot be opened. The samples then stay unseen, and watch() tries again.
  std::unique_ptr<PerfRing> open(unsigned cpu);

  PerfCalls& calls_;
  const SamplingEvents& events_;
  std::map<unsigned, Cpu> cpus_;
  std::uint64_t samples_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace kheat
