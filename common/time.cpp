#include "common/time.h"

#include <fmt/format.h>

#include <ctime>

namespace kheat {

Nanos read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + Nanos(now.tv_nsec);
}

std::string format_duration(Nanos time) {
  const auto pair = [&](Nanos big, const char* big_name, Nanos small, const char* small_name) {
    const Nanos rounded = (time + small / 2) / small * small;
    const std::string lead = fmt::format("{} {}", rounded / big, big_name);
    const std::int64_t rest = rounded % big / small;
    return rest == 0 ? lead : fmt::format("{} {} {}", lead, rest, small_name);
  };
  if (time == 0ns) return "0 s";
  if (time < 999'500ns) return fmt::format("{:.3g} us", ratio(time, kMicrosecond));
  if (time < 999'500us) return fmt::format("{:.3g} ms", ratio(time, kMillisecond));
  if (time < 10 * kSecond) return fmt::format("{:.2g} s", ratio(time, kSecond));
  if (time < 100 * kSecond) return fmt::format("{:.0f} s", ratio(time, kSecond));
  if (time < kHour - kSecond / 2) return pair(kMinute, "min", kSecond, "s");
  if (time < 2 * kDay) return pair(kHour, "h", kMinute, "min");
  return pair(kDay, "d", kHour, "h");
}

std::string format_rfc3339(WallTime time) {
  const Nanos fraction = (time.time_since_epoch() % kSecond + kSecond) % kSecond;
  const std::time_t seconds =
      std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     fraction / kMillisecond);
}

}  // namespace kheat
