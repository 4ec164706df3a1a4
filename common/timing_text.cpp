#include "common/timing_text.h"

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "common/text.h"
#include "common/time.h"

namespace kheat {

std::string millis_text(double milliseconds) {
  if (milliseconds <= 0) return "0";
  double value = milliseconds * kMillisecond.count();
  if (value < 999.5) return fmt::format("{:.0f} ns", value);
  for (const std::string_view unit : {"us", "ms", "s"}) {
    value /= 1000;
    if (value >= 999.5) continue;
    const int decimals = value < 9.995 ? 2 : static_cast<int>(value < 99.95);
    return fmt::format("{:.{}f} {}", value, decimals, unit);
  }
  // Sums over many threads can be more than Nanos holds.
  const double days = value / to_seconds(kDay);
  if (days >= 100) return fmt::format("{:.0f} d", days);
  return format_duration(std::llround(value / 60) * kMinute);
}

std::string tracing_text(double seconds, double cost_ms, std::uint64_t lost) {
  return fmt::format("Traced for {}, at a cost of {:.2f}% of one CPU{}.",
                     millis_text(seconds * 1000), seconds > 0 ? cost_ms / seconds / 10 : 0,
                     lost == 0 ? "" : fmt::format("; {} lost", with_commas(lost)));
}

}  // namespace kheat
