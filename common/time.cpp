#include "common/time.h"

#include <fmt/core.h>

#include <ctime>

namespace kheat {

Nanos read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

WallTime wall_now() { return read_clock(CLOCK_REALTIME); }
MonoTime mono_now() { return read_clock(CLOCK_MONOTONIC); }

std::string format_duration(Nanos time) {
  const auto scaled = [&](Nanos unit) {
    return static_cast<double>(time) / static_cast<double>(unit);
  };
  const auto pair = [&](Nanos big, const char* big_name, Nanos small, const char* small_name) {
    const Nanos rounded = (time + small / 2) / small * small;
    const std::string lead = fmt::format("{} {}", rounded / big, big_name);
    const Nanos rest = rounded % big / small;
    return rest == 0 ? lead : fmt::format("{} {} {}", lead, rest, small_name);
  };
  if (time == 0) return "0 s";
  if (time < 999'500) return fmt::format("{:.3g} us", scaled(kMicrosecond));
  if (time < 999'500'000) return fmt::format("{:.3g} ms", scaled(kMillisecond));
  if (time < 10 * kSecond) return fmt::format("{:.2g} s", scaled(kSecond));
  if (time < 100 * kSecond) return fmt::format("{:.0f} s", scaled(kSecond));
  if (time < kHour - kSecond / 2) return pair(kMinute, "min", kSecond, "s");
  if (time < 2 * kDay) return pair(kHour, "h", kMinute, "min");
  return pair(kDay, "d", kHour, "h");
}

std::string format_rfc3339(WallTime time) {
  const Nanos fraction = (time % kSecond + kSecond) % kSecond;
  const std::time_t seconds = time / kSecond - (time % kSecond < 0 ? 1 : 0);
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     fraction / kMillisecond);
}

}  // namespace kheat
