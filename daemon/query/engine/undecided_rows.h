#pragma once

#include <cstdint>

#include "daemon/query/engine/filter.h"

namespace kheat {

namespace v1 {
class Coverage;
}

// Counts the rows that hold too little for a question, so that its answer can say so: those whose
// stacks were folded, under --function, and those that were stored without a subsystem.
class UndecidedRows {
 public:
  UndecidedRows(const RowFilter& filter, bool shows_subsystems)
      : filter_(filter), needs_owners_(shows_subsystems || filter.selects_subsystems()) {}

  // If not, add() can be left out.
  bool wanted() const { return needs_owners_ || filter_.selects_functions(); }
  // The filter must have entered the catalog.
  void add(const Catalog& catalog, const Row& row);
  void add_bounds(v1::Coverage& coverage) const;

 private:
  const RowFilter& filter_;
  bool needs_owners_;
  std::int64_t all_ = 0;
  std::int64_t folded_ = 0;
  std::int64_t in_kernel_ = 0;
  std::int64_t unowned_ = 0;
};

}  // namespace kheat
