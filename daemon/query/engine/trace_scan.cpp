#include "daemon/query/engine/trace_scan.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "common/error.h"
#include "daemon/model/bounds.h"
#include "daemon/model/traced.h"
#include "daemon/query/engine/bounds_met.h"
#include "daemon/query/engine/scan.h"

namespace kheat {

TraceCoverage scan_trace(const QueryInput& input, Trace trace, RowFilter& filter, Needs needs,
                         const std::function<void(const Window&, const TimedTable&)>& visit) {
  filter.require(input, needs);
  std::shared_ptr<const Catalog> catalog;
  TimedTable all;
  std::uint64_t kept = 0;
  TraceCoverage scanned;
  scanned.coverage = scan_windows(input, needs, [&](const WindowPtr& window) {
    for (const TimedTable& table : window->traces) {
      if (table.trace != trace) continue;
      all.covered += table.covered;
      all.cost += table.cost;
      all.lost += table.lost;
      kept += occurrences_in(table);
      if (window->catalog != catalog) filter.enter(*(catalog = window->catalog));
      visit(*window, table);
    }
  });
  scanned.tracing.set_seconds(to_seconds(all.covered));
  scanned.tracing.set_cost_ms(to_millis(all.cost));
  scanned.tracing.set_lost(all.lost);
  if (all.lost > 0) {
    const double share = static_cast<double>(all.lost) / static_cast<double>(all.lost + kept);
    add_bound(scanned.coverage, "trace_table", trace == Trace::waits ? "trace.wait_threshold" : "",
              share >= kShareThatHurts ? describe_loss(trace, share) : "");
  }
  // A trace that is switched on for a range misses a moment at either end.
  const double untraced = scanned.coverage.covered_seconds() - to_seconds(all.covered);
  if (all.covered > 0ns && untraced > std::max(2.0, scanned.coverage.covered_seconds() / 20)) {
    add_bound(
        scanned.coverage, "trace_off", "trace.always",
        fmt::format(
            "The trace was off for {} of this range. Add \"{}\" to trace.always to keep it on.",
            format_duration(std::llround(untraced) * kSecond), name_of(trace)));
  }
  return scanned;
}

std::string_view option_beyond(const v1::Filter& filter, unsigned parts) {
  const auto lacks = [&](FilterPart part) { return (parts & part) == 0; };
  if (lacks(kByModule) && !filter.modules().empty()) return "--module";
  if (lacks(kByThread) && !filter.pids().empty()) return "--pid";
  if (lacks(kByThread) && !filter.comms().empty()) return "--comm";
  if (lacks(kByThread) && !filter.cgroups().empty()) return "--cgroup";
  if (lacks(kByCpu) && !filter.cpus().empty()) return "--cpu";
  if (lacks(kByContext) && !filter.contexts().empty()) return "--context";
  // All that is traced happens in the kernel.
  return filter.user() && !filter.kernel() ? "--user" : "";
}

void refuse_options_beyond(const v1::Filter& filter, unsigned parts, std::string_view subject) {
  const std::string_view option = option_beyond(filter, parts);
  if (option.empty()) return;
  throw UsageError(fmt::format("cannot use {} here", option),
                   fmt::format("{} are not told apart by it", subject), "leave it out");
}

std::string choice_of(const std::string& given, std::string_view option,
                      std::initializer_list<std::string_view> choices) {
  if (given.empty()) return std::string(*choices.begin());
  if (std::find(choices.begin(), choices.end(), given) != choices.end()) return given;
  throw UsageError(fmt::format("{} cannot be \"{}\" here", option, given.substr(0, 80)), "",
                   fmt::format("use one of {}", fmt::join(choices, ", ")));
}

}  // namespace kheat
