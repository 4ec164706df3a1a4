#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <utility>

#include "daemon/query/engine/window_rows.h"
#include "daemon/query/findings/finding_rules.h"

namespace kheat {

// Judges one window of CPU time by the finding rules. `kheat why` and alert rules both use it, so
// they agree. A finding costs nothing in a workload of whose time it is an ordinary share.
//
// It reads no stack, only each row's work, process name and cgroup. So a scan for it
// needs `processes`, and not `functions`. O(rows), and next to nothing if no sign has enough time
// to matter. One thread.
class FindingMeter {
 public:
  // Forgets the window before. The window's catalog must outlive the calls below.
  void read(const WindowRows& window);

  const Weight& cost(const FindingRule& rule) const { return costs_.at(number_of(rule)); }
  // The finding that a row of that window counts for. Null if there is none.
  const FindingRule* finding_of(const Row& row) const;

 private:
  using Found = std::array<Signs, kFindingRules>;  // by rule: the signs that count for it
  enum class Level : std::uint8_t { host, cgroup, process, kernel_thread };
  using Workload = std::pair<Level, LabelId>;

  std::array<Workload, 3> workloads_of(const Row& row) const;

  const Catalog* catalog_ = nullptr;
  std::map<Workload, Found> found_;
  std::array<Weight, kFindingRules> costs_{};
};

}  // namespace kheat
