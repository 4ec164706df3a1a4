#include "daemon/query/engine/scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <vector>

#include "common/error.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/origin.h"

namespace kheat {
v1::Coverage scan_windows(const QueryInput& input, const Needs& needs,
                          const std::function<void(const WindowPtr&)>& visit) {
  CoverageTally tally(input.range);
  bool cancelled = false;
  input.archive.scan(input.range, needs, [&](const WindowPtr& window) {
    cancelled = input.cancelled && input.cancelled();
    if (cancelled) return false;
    tally.add(*window);
    visit(window);
    return true;
  });
  if (cancelled) throw Error("the request was cancelled");
  v1::Coverage coverage = tally.coverage(input.archive.resolution(input.range));
  if (const auto bound = input.archive.cut_short_by(input.range)) add_bound(coverage, *bound);
  name_recordings(input, coverage);
  return coverage;
}

v1::Coverage scan_rows(const QueryInput& input, const v1::Filter& filter, Needs needs,
                       RowSink& sink) {
  RowFilter selection(filter, RowFilter::Tests::samples);
  selection.require(input, needs);

  std::shared_ptr<const Catalog> catalog;
  std::vector<Row> matching;
  v1::Coverage coverage = scan_windows(input, needs, [&](const WindowPtr& window) {
    if (window->catalog && window->catalog != catalog) {
      if (catalog) sink.leave(*catalog);
      catalog = window->catalog;
      selection.enter(*catalog);
      sink.enter(*catalog);
    }
    if (selection.matches_all()) {
      sink.add(*window, window->rows);
      return;
    }
    matching.clear();
    std::copy_if(window->rows.begin(), window->rows.end(), std::back_inserter(matching),
                 [&](const Row& row) { return selection.matches(row); });
    sink.add(*window, matching);
  });
  if (catalog) sink.leave(*catalog);
  return coverage;
}

std::optional<double> cycles_per_second(const Weight& weight, const v1::Coverage& coverage) {
  if (coverage.event() != name_of(SamplingEvent::cycles) || coverage.covered_seconds() <= 0) {
    return std::nullopt;
  }
  return static_cast<double>(weight.cycles) / coverage.covered_seconds();
}

}  // namespace kheat
