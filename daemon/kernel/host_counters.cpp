#include "daemon/kernel/host_counters.h"

#include <fmt/format.h>

#include "common/text.h"

namespace kheat {

std::optional<std::uint64_t> number_after(std::string_view key, std::string_view text) {
  const std::size_t at = text.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + key.size());
  return parse_integer<std::uint64_t>(text.substr(0, text.find_first_of(" \n")));
}

HostCounters::HostCounters(const std::string& root)
    : pressure_{PolledFile(root + "/proc/pressure/cpu"), PolledFile(root + "/proc/pressure/memory"),
                PolledFile(root + "/proc/pressure/io")},
      clocksource_file_(root + "/sys/devices/system/clocksource/clocksource0/current_clocksource") {
  // Opens the files now, while there are descriptors to be had.
  Window before;
  fill({}, before);
}

void HostCounters::fill(std::string_view stat, Window& window) {
  const auto note = [&](FactKind kind, std::optional<std::uint64_t> total, std::uint64_t scale) {
    if (!total) {
      totals_.erase(kind);
      return;
    }
    std::uint64_t& last = totals_.try_emplace(kind, *total).first->second;
    if (*total > last) window.facts[{kind}] = (*total - last) * scale;
    last = *total;
  };
  // The first line is for "some" tasks.
  const auto microsecond = static_cast<std::uint64_t>(kMicrosecond.count());
  note(FactKind::cpu_pressure, number_after("total=", pressure_[0].read()), microsecond);
  note(FactKind::memory_pressure, number_after("total=", pressure_[1].read()), microsecond);
  note(FactKind::io_pressure, number_after("total=", pressure_[2].read()), microsecond);
  note(FactKind::interrupts, number_after("\nintr ", stat), 1);
  note(FactKind::context_switches, number_after("\nctxt ", stat), 1);
  note(FactKind::forks, number_after("\nprocesses ", stat), 1);

  const std::string now = valid_utf8(trim(clocksource_file_.read()));
  if (now.empty()) return;
  if (!clocksource_.empty() && now != clocksource_) {
    window.events.push_back(
        {.time = window.start,
         .kind = EventKind::notice,
         .name = fmt::format("the clocksource changed from {} to {}", clocksource_, now)});
  }
  clocksource_ = now;
  window.facts[{FactKind::clocksource, now}] = static_cast<std::uint64_t>(window.covered.count());
}

}  // namespace kheat
