#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "daemon/model/window.h"
#include "daemon/query/source.h"
#include "kheat/v1/common.pb.h"

// The loop under every query. It runs on the caller's thread, and throws Error once the source is
// cancelled.
namespace kheat {

// Takes the rows that match a filter. Ids in rows mean something only between enter() and leave(),
// so a sink adds up by id in add() and does its work on names and stacks once, in leave().
class RowSink {
 public:
  virtual ~RowSink() = default;

  virtual void enter(const Catalog& /*catalog*/) {}
  // Called for every window, even if none of its rows match.
  virtual void add(const Window& window, std::span<const Row> rows) = 0;
  virtual void leave(const Catalog& /*catalog*/) {}
};

// Gives the sink every matching row in the source's range. What the filter needs is added to
// `needs`. Throws UsageError for a filter that is wrong, and Error for one on a dropped dimension.
v1::Coverage scan_rows(const Source& source, const v1::Filter& filter, Needs needs, RowSink& sink);

// Visits every window in the source's range.
v1::Coverage scan_windows(const Source& source, const Needs& needs,
                          const std::function<void(const WindowPtr&)>& visit);

enum class Dimension : std::uint8_t { thread, cpu, pid };

// Throws Error, naming the option that asks for it, if history has dropped the dimension.
void require_dimension(const Source& source, Dimension dimension, std::string_view option);

// The same source over another range.
Source narrowed(const Source& source, TimeRange range);

// CPU time over the seconds covered. 0 if none are.
double cores_of(std::int64_t time, const v1::Coverage& coverage);

// Nothing unless cycles are counted.
std::optional<double> cycles_per_second(const Weight& weight, const v1::Coverage& coverage);

// In the kernel, as opposed to user code and guests.
inline bool in_kernel(Context context) {
  return context != Context::user && context != Context::guest;
}

}  // namespace kheat
