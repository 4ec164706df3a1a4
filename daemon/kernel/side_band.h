#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/kernel/perf_calls.h"
#include "daemon/kernel/perf_ring.h"
#include "daemon/kernel/side_band_records.h"
#include "daemon/model/health.h"

namespace kheat {

struct SideBandBatch {
  std::vector<ProcessEvent> processes;   // in time order
  std::vector<GeneratedCodeEvent> code;  // in time order
  std::optional<MonoTime> lost_since;    // records from then until now may be missing
  bool crowded = false;                  // a ring was a quarter full: come back soon
};

// The kernel's reports of mappings, processes and generated code. Each goes to the CPU where it
// happens, so there is a ring per CPU, merged by time. Collector thread only.
class SideBand {
 public:
  // Listens on the CPUs that are online. Throws Error.
  explicit SideBand(PerfCalls& calls);

  // When it began to listen.
  MonoTime since() const { return since_; }

  // Readable once a record has come.
  int fd() const { return poller_.get(); }

  // Everything that happened before this call, and was not given before.
  SideBandBatch drain();

  // Listens anew on a CPU that has come online, at some moment after `since`.
  void cpu_came(unsigned cpu, MonoTime since);

  // Makes the next batch say that records after this time may be missing.
  void note_loss(MonoTime since);

  void report(Health& health) const;

 private:
  void listen(unsigned cpu);
  void read_ring(PerfRing& ring, SideBandBatch& batch);

  PerfCalls& calls_;
  UniqueFd poller_;
  std::size_t ring_bytes_;
  std::map<unsigned, PerfRing> rings_;
  std::vector<unsigned> deaf_;        // online, but without a ring so far
  std::vector<SideBandRecord> held_;  // newer than the last drain, so maybe ahead of another CPU's
  MonoTime since_ = 0;
  MonoTime drained_ = 0;
  std::optional<MonoTime> lost_since_;
  std::uint64_t records_ = 0;
  std::uint64_t records_lost_ = 0;
  std::uint64_t overflows_ = 0;
};

}  // namespace kheat
