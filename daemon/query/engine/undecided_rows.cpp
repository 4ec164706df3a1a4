#include "daemon/query/engine/undecided_rows.h"

#include <fmt/format.h>

#include <cmath>

#include "daemon/query/engine/bounds_met.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

double percent_rounded_up(std::int64_t part, std::int64_t whole) {
  return std::ceil(100 * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

void UndecidedRows::add(const Catalog& catalog, const Row& row) {
  all_ += row.weight.value;
  if (filter_.lost_to_folding(row.stack)) folded_ += row.weight.value;
  if (!needs_owners_ || !in_kernel(row.context)) return;
  in_kernel_ += row.weight.value;
  // A wait that was too brief for a stack has no work either.
  const bool is_older = row.work != kNone ? catalog.works[row.work].subsystem == Subsystem::unknown
                                          : catalog.stacks[row.stack].caller != kNone;
  if (is_older) unowned_ += row.weight.value;
}

void UndecidedRows::add_bounds(v1::Coverage& coverage) const {
  if (folded_ > 0) {
    const BoundText& rows = text_of(Bound::history_rows);
    // This says the same, and what it means here.
    for (v1::BoundMet& bound : *coverage.mutable_bounds()) {
      if (bound.name() == rows.name) bound.clear_notice();
    }
    add_bound(
        coverage, "folded_functions", "",
        fmt::format("These figures are lower bounds: history has folded the stacks of {:.0f}% "
                    "of the time, and --function cannot see into those. {}",
                    percent_rounded_up(folded_, all_), rows.remedy));
  }
  if (unowned_ > 0) {
    add_bound(
        coverage, "before_owners", "",
        fmt::format("{:.0f}% of kernel time is in no subsystem or built-in, because an earlier "
                    "release of kheat stored it. Newer data has them.",
                    percent_rounded_up(unowned_, in_kernel_)));
  }
}

}  // namespace kheat
