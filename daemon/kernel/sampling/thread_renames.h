#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "daemon/kernel/perf/side_band.h"
#include "daemon/kernel/sampling/raw_samples.h"

namespace kheat {

// A plain perf sample does not say what its thread was called, so its row borrows the name that the
// thread had at some other moment of the window. This holds the renames and execs that would make
// that name wrong. Collector thread only.
class ThreadRenames {
 public:
  void take(const SideBandBatch& batch);

  // Corrects each borrowed name to the one that the thread had when it was sampled. If the thread
  // was renamed only after the sample, its earlier name is lost and becomes [unknown]. take() must
  // have had all renames up to now.
  void correct(std::span<RawRow> rows) const;

  // No row older than `time` will be corrected again.
  void forget_before(MonoTime time);

 private:
  void add(const Renamed& rename);
  void correct(std::uint32_t tid, MonoTime time, TaskName& name) const;

  std::map<std::pair<std::uint32_t, MonoTime>, TaskName> names_;  // by thread, and since when
  bool incomplete_ = false;
};

}  // namespace kheat
