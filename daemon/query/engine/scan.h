#pragma once

#include <functional>
#include <optional>
#include <span>

#include "daemon/model/window.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/query_input.h"
#include "daemon/query/engine/window_rows.h"
#include "kheat/v1/common.pb.h"

// The loop under every query. It runs on the caller's thread, and throws Error once the input is
// cancelled.
namespace kheat {

// How the rows of several hosts add up.
enum class HostSum : std::uint8_t {
  refused,
  // Each host's values and cycles are scaled to the time that any host covers. So cores_of() a sum
  // is the sum of the hosts' own rates. Numbers of samples stay as they are.
  rates,
  amounts,  // as they were recorded
};

// For a view that gives rates, and for an event counts too. Those must stay true.
inline HostSum rates_unless_counted(const Measure& measure) {
  return measure.is_event ? HostSum::amounts : HostSum::rates;
}

// One of several hosts in a scan.
struct ScannedHost {
  std::uint32_t number = 0;  // its place in Coverage.hosts
  std::string name;
  double scale = 1;  // what its rows' values have been multiplied by
};

// Takes the rows that match a filter. Ids in rows mean something only between enter() and leave(),
// so a sink adds up by id in add() and does its work on names and stacks once, in leave().
class RowSink {
 public:
  virtual ~RowSink() = default;

  // If so, the coverage says how much of the data has none.
  virtual bool shows_subsystems() const { return false; }

  // Several hosts come one after the other, each with all its windows, oldest first, and with
  // catalogs of its own. enter_host() starts each. It is not called for an input of one host.
  virtual HostSum sums_hosts(const Measure& /*measure*/) const { return HostSum::refused; }
  virtual void enter_host(const ScannedHost& /*host*/) {}

  virtual void enter(const Catalog& /*catalog*/) {}
  // Called for every window, even if none of its rows match.
  virtual void add(const WindowRows& window, std::span<const Row> rows) = 0;
  virtual void leave(const Catalog& /*catalog*/) {}
};

// Gives the sink every matching row of the filter's measure in the input's range. What the filter
// needs is added to `needs`. Throws UsageError for a filter that is wrong, and Error for one on a
// dropped dimension, or if the measure was never on: a table of zeros would be a false all-clear.
v1::Coverage scan_rows(const QueryInput& input, const v1::Filter& filter, Needs needs,
                       RowSink& sink);
// The same, but a measure that was never on just has no rows.
v1::Coverage scan_rows_if_any(const QueryInput& input, const v1::Filter& filter, Needs needs,
                              RowSink& sink);

// What CPU time in the input's range rests on, over any number of hosts.
v1::Coverage coverage_of(const QueryInput& input);

// Visits every window in the input's range. Throws Error if it has several hosts.
v1::Coverage scan_windows(const QueryInput& input, const Needs& needs,
                          const std::function<void(const WindowPtr&)>& visit);

// Nothing unless cycles are counted.
std::optional<double> cycles_per_second(const Weight& weight, const v1::Coverage& coverage);

}  // namespace kheat
