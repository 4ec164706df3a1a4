#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/kernel/perf/perf_ring.h"
#include "daemon/kernel/perf/side_band_records.h"
#include "daemon/model/health.h"

namespace kheat {

struct SideBandBatch {
  std::vector<ProcessEvent> processes;   // in time order
  std::vector<GeneratedCodeEvent> code;  // in time order
  std::vector<Renamed> renames;
  // Records from this time until now may be missing. If a later batch holds a record that is older
  // than a missing one, that batch reports a loss too.
  std::optional<MonoTime> processes_lost_since;
  std::optional<MonoTime> code_lost_since;
  bool crowded = false;  // a ring was a quarter full: come back soon
};

// The side band: perf's records of mappings, processes and generated code, as opposed to samples.
// The kernel writes each record on the CPU where it happens, so there are rings on every CPU,
// merged by time. That includes the CPUs that are not sampled: a ring is read without interrupting
// its CPU. Processes and code have separate rings, so that a flood of one kind loses no records of
// the other. Collector thread only.
class SideBand {
 public:
  // Listens on the CPUs that are online. Throws Error.
  explicit SideBand(PerfCalls& calls);

  // When it began to listen.
  MonoTime since() const { return since_; }

  // Readable as soon as a record of generated code has come. Records of processes are needed only
  // when samples are named, so they make it readable only when their ring is an eighth full.
  int fd() const { return poller_.get(); }

  // Everything that happened before this call, and was not given before.
  SideBandBatch drain();

  // Listens anew on a CPU that has come online, at some moment after `since`.
  void cpu_came(unsigned cpu, MonoTime since);

  // Makes the next batch say that records after this time may be missing.
  void note_loss(MonoTime since);

  void report(Health& health) const;

 private:
  struct Topic {
    perf_event_attr attributes{};
    std::size_t ring_bytes = 0;
    std::map<unsigned, PerfRing> rings;  // by CPU
    std::optional<MonoTime> lost_since;
    bool overflowed = false;  // at the last reading

    void note_loss(MonoTime since) { lost_since = std::min(since, lost_since.value_or(since)); }
  };

  void listen(unsigned cpu);
  // Moves its records to `held_`. True if it was crowded.
  bool read_ring(Topic& topic, PerfRing& ring);
  // The same for every ring, and moves `drained_` up.
  bool read_rings();
  std::optional<MonoTime> take_loss(Topic& topic) const;

  PerfCalls& calls_;
  UniqueFd poller_;
  Topic processes_;
  Topic code_;
  std::vector<unsigned> deaf_;  // online, but without a ring so far
  // Records newer than the last drain. They wait, since another CPU's ring may still get older
  // ones.
  std::vector<SideBandRecord> held_;
  MonoTime since_{};
  MonoTime drained_{};

  std::uint64_t records_ = 0;
  std::uint64_t records_lost_ = 0;
  std::uint64_t overflows_ = 0;
};

}  // namespace kheat
