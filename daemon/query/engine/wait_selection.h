#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "daemon/query/engine/trace_scan.h"

namespace kheat {

// Scans a range once, to tell which of its waits are idle. One thread.
class WaitSelection {
 public:
  // `rows` is made from `filter`. Throws UsageError for a filter that does not apply to waits.
  WaitSelection(const QueryInput& input, const v1::Filter& filter, RowFilter& rows);
  // Scans nothing, and takes each window as a range of its own in which every wait may go on.
  explicit WaitSelection(bool hides_parked) : hides_parked_(hides_parked) {}

  const TraceCoverage& scanned() const { return scanned_; }
  // Whether the row is a wait that has not ended by the range's end.
  bool is_unfinished(const TableKey& key, const Window& window) const;

  // Whether the wait is deliberate, or its thread parked: in one interruptible wait from the
  // range's start to its end. A machine has hundreds of those, which would bury every real stall. A
  // parked thread is not idle, though, if the filter or the recording's scope selects particular
  // threads, modules or functions.
  bool is_idle(const TableKey& key, const Catalog& catalog) const;

 private:
  TraceCoverage scanned_;
  WallTime last_end_{};
  bool hides_parked_ = true;
  std::set<std::pair<std::uint32_t, std::uint32_t>> stirring_;  // pid and tid
};

bool matches_wait(const RowFilter& filter, const TableKey& key);

}  // namespace kheat
