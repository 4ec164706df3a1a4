#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/measures.h"
#include "daemon/query/engine/query_input.h"
#include "daemon/query/engine/wait_selection.h"
#include "daemon/query/engine/window_rows.h"

namespace kheat {

// Gives any one measure of each window as rows of a stack, a thread and a weight, which is all that
// a view sees. CPU time is in that form already, and costs nothing here. One thread.
class RowSource {
 public:
  // `rows` is made from `filter`. Throws UsageError for a filter, or a grouping in `needs`, that
  // the measure has no dimension for. Adds what it will read to `needs`.
  RowSource(const QueryInput& input, const v1::Filter& filter, RowFilter& rows, Needs& needs);
  // For windows that are judged as they come. See WaitSelection for `hides_parked`.
  RowSource(Measure measure, bool hides_parked);

  const Measure& measure() const { return measure_; }

  // Nothing if the measure was off during the window, or if one of the filter's other events was.
  // It lasts until the next call.
  std::optional<WindowRows> rows_of(const Window& window);

  // Every wait ends in the scheduler. For a view that ranks leaves, this ends the rows' stacks at
  // the function that asked to wait instead. It comes after the filter, which sees whole stacks.
  bool moves_leaves() const { return ends_at_blocker_; }
  void set_leaves(std::span<Row> rows, const std::shared_ptr<const Catalog>& catalog);

 private:
  WindowRows sampled_rows_of(const Window& window);
  Row row_of(const Window& window, const TableRow& row) const;

  Measure measure_;
  std::vector<Measure> other_events_;
  std::optional<WaitSelection> waits_;
  bool idle_waits_ = false;
  bool ends_at_blocker_ = false;
  std::vector<Row> rows_;
  std::shared_ptr<const Catalog> blockers_of_;
  std::vector<StackId> blockers_;  // by stack of that catalog
};

}  // namespace kheat
