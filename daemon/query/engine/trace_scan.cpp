#include "daemon/query/engine/trace_scan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/undecided_rows.h"

namespace kheat {

TraceCoverage scan_trace(const QueryInput& input, const Measure& measure, RowFilter& filter,
                         Needs needs,
                         const std::function<void(const Window&, const MeasureTable&)>& visit) {
  filter.require(input, needs);
  std::shared_ptr<const Catalog> catalog;
  MeasureTable all;
  std::uint64_t kept = 0;
  TraceCoverage scanned;
  UndecidedRows undecided(filter, false);
  scanned.coverage = scan_windows(input, needs, [&](const WindowPtr& window) {
    for (const MeasureTable& table : window->tables) {
      if (table.measure != measure) continue;
      all.covered += table.covered;
      all.cost += table.cost;
      all.lost += table.lost;
      kept += table.occurrences();
      if (window->catalog != catalog) filter.enter(*(catalog = window->catalog));
      visit(*window, table);
      if (!undecided.wanted()) continue;
      for (const auto& [key, amounts] : table.rows) {
        undecided.add(*catalog,
                      {{.stack = key.stack, .context = Context::syscall, .work = key.work},
                       {amounts.count, amounts.total}});
      }
    }
  });
  undecided.add_bounds(scanned.coverage);
  scanned.tracing.set_seconds(to_seconds(all.covered));
  scanned.tracing.set_cost_ms(to_millis(all.cost));
  scanned.tracing.set_lost(all.lost);
  add_table_losses(scanned.coverage, measure, all.lost, kept);
  // A trace that is switched on for a range misses a moment at either end.
  const double untraced = scanned.coverage.covered_seconds() - to_seconds(all.covered);
  if (all.covered > 0ns && untraced > std::max(2.0, scanned.coverage.covered_seconds() / 20)) {
    add_bound(
        scanned.coverage, "trace_off", "trace.always",
        fmt::format(
            "The trace was off for {} of this range. Add \"{}\" to trace.always to keep it on.",
            format_duration(std::llround(untraced) * kSecond), measure.trace));
  }
  return scanned;
}

std::string choice_of(const std::string& given, std::string_view option,
                      std::initializer_list<std::string_view> choices) {
  if (given.empty()) return std::string(*choices.begin());
  if (std::find(choices.begin(), choices.end(), given) != choices.end()) return given;
  throw UsageError(fmt::format("{} cannot be {} here", option, in_quotes(given)), "",
                   fmt::format("use one of {}", fmt::join(choices.begin(), choices.end(), ", ")));
}

}  // namespace kheat
