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

  // Gives each row with borrowed names those of its own moment, or [unknown] where its thread was
  // renamed only afterwards. All renames up to now must have been taken.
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
