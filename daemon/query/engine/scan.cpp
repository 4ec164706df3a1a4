#include "daemon/query/engine/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <vector>

#include "common/error.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/host_scan.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/origin.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/engine/undecided_rows.h"

namespace kheat {
namespace {

// `visit` adds each window to the tally.
v1::Coverage scan_into(CoverageTally& tally, const QueryInput& input, const Needs& needs,
                       const Measure& measure, const std::function<void(const WindowPtr&)>& visit) {
  bool cancelled = false;
  input.archive.scan(input.range, needs, [&](const WindowPtr& window) {
    cancelled = input.cancelled && input.cancelled();
    if (!cancelled) visit(window);
    return !cancelled;
  });
  if (cancelled) throw Error("the request was cancelled");
  v1::Coverage coverage = tally.coverage(input.archive.resolution(input.range), measure);
  if (const auto bound = input.archive.cut_short_by(input.range)) add_bound(coverage, *bound);
  name_recordings(input, coverage);
  return coverage;
}

class IgnoredRows final : public RowSink {
 public:
  HostSum sums_hosts(const Measure& /*measure*/) const override { return HostSum::rates; }
  void add(const WindowRows& /*window*/, std::span<const Row> /*rows*/) override {}
};

}  // namespace

v1::Coverage coverage_of(const QueryInput& input) {
  IgnoredRows rows;
  return scan_rows_if_any(input, {}, {.processes = false, .functions = false}, rows);
}

v1::Coverage scan_windows(const QueryInput& input, const Needs& needs,
                          const std::function<void(const WindowPtr&)>& visit) {
  CoverageTally tally(input.range);
  return scan_into(tally, input, needs, kCpuTime, [&](const WindowPtr& window) {
    tally.add(*window);
    visit(window);
  });
}

v1::Coverage scan_rows_if_any(const QueryInput& input, const v1::Filter& filter, Needs needs,
                              RowSink& sink) {
  if (has_several_hosts(input)) return scan_hosts(input, filter, needs, sink);
  RowFilter selection(filter, RowFilter::Tests::rows);
  RowSource source(input, filter, selection, needs);
  selection.require(input, needs);

  CoverageTally tally(input.range, {filter.cpus().begin(), filter.cpus().end()});
  UndecidedRows undecided(selection, sink.shows_subsystems());
  std::shared_ptr<const Catalog> catalog;
  std::vector<Row> matching;
  v1::Coverage coverage =
      scan_into(tally, input, needs, source.measure(), [&](const WindowPtr& window) {
        const std::optional<WindowRows> measured = source.rows_of(*window);
        if (!measured) return;
        tally.add(*window, *measured);
        if (measured->catalog && measured->catalog != catalog) {
          if (catalog) sink.leave(*catalog);
          catalog = measured->catalog;
          selection.enter(*catalog);
          sink.enter(*catalog);
        }
        if (undecided.wanted()) {
          for (const Row& row : measured->rows) undecided.add(*catalog, row);
        }
        if (selection.matches_all() && !source.moves_leaves()) {
          sink.add(*measured, measured->rows);
          return;
        }
        matching.clear();
        std::ranges::copy_if(measured->rows, std::back_inserter(matching),
                             [&](const Row& row) { return selection.matches(row); });
        if (source.moves_leaves() && !matching.empty()) source.set_leaves(matching, catalog);
        sink.add(*measured, matching);
      });
  if (catalog) sink.leave(*catalog);
  undecided.add_bounds(coverage);
  return coverage;
}

v1::Coverage scan_rows(const QueryInput& input, const v1::Filter& filter, Needs needs,
                       RowSink& sink) {
  v1::Coverage coverage = scan_rows_if_any(input, filter, needs, sink);
  if (input.range.from >= input.range.to) return coverage;
  if (coverage.has_measure()) {
    if (coverage.covered_seconds() > 0) return coverage;
    const Measure measure = measure_of(input, filter);
    if (measure.is_event || !measure.trace.empty()) throw never_measured(input, filter);
  } else if ((coverage.covered_seconds() > 0 || has_several_hosts(input)) &&
             coverage.cpus() + coverage.samples() == 0 && !input.archive.origin().empty()) {
    // A perf.data file may hold other events alone.
    const std::set<std::string> events = events_in(input);
    if (!events.empty() && !events.contains(coverage.event())) throw never_measured(input, filter);
  }
  return coverage;
}

std::optional<double> cycles_per_second(const Weight& weight, const v1::Coverage& coverage) {
  if (coverage.event() != name_of(SamplingEvent::cycles) || coverage.mixed_events() ||
      coverage.has_measure() || coverage.covered_seconds() <= 0) {
    return std::nullopt;
  }
  return static_cast<double>(weight.cycles) / coverage.covered_seconds();
}

}  // namespace kheat
