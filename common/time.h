#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

namespace kheat {

using namespace std::chrono_literals;

using Nanos = std::chrono::nanoseconds;
// UTC. WallTime and MonoTime are different types, so the compiler refuses to mix them.
using WallTime = std::chrono::sys_time<Nanos>;
// CLOCK_MONOTONIC, which BPF programs and perf records share with the daemon.
using MonoTime = std::chrono::time_point<std::chrono::steady_clock, Nanos>;

inline constexpr Nanos kMicrosecond = std::chrono::microseconds(1);
inline constexpr Nanos kMillisecond = std::chrono::milliseconds(1);
inline constexpr Nanos kSecond = std::chrono::seconds(1);
inline constexpr Nanos kMinute = std::chrono::minutes(1);
inline constexpr Nanos kHour = std::chrono::hours(1);
inline constexpr Nanos kDay = std::chrono::days(1);

// Files, the protocol and the kernel give a time as nanoseconds since its clock's zero.
constexpr WallTime wall_from_ns(std::int64_t nanoseconds) { return WallTime(Nanos(nanoseconds)); }
constexpr MonoTime mono_from_ns(std::int64_t nanoseconds) { return MonoTime(Nanos(nanoseconds)); }
template <class Clock>
constexpr std::int64_t ns_of(std::chrono::time_point<Clock, Nanos> time) {
  return time.time_since_epoch().count();
}

// 0 if there is no such clock, as for a process that has ended.
Nanos read_clock(clockid_t clock);
inline WallTime wall_now() { return std::chrono::system_clock::now(); }
inline MonoTime mono_now() { return std::chrono::steady_clock::now(); }

// Converts a recent monotonic time to wall time, by the current offset between the two clocks.
inline WallTime wall_time_of(MonoTime time) { return wall_now() - (mono_now() - time); }
// The reverse.
inline MonoTime mono_time_of(WallTime time) { return mono_now() - (wall_now() - time); }

inline double to_seconds(Nanos time) { return std::chrono::duration<double>(time).count(); }
inline double to_millis(Nanos time) {
  return std::chrono::duration<double, std::milli>(time).count();
}
// `part / whole` without the rounding of integer division.
inline double ratio(Nanos part, Nanos whole) {
  return static_cast<double>(part.count()) / static_cast<double>(whole.count());
}
// Cut to whole nanoseconds, towards zero.
inline Nanos scaled(Nanos time, double factor) {
  return std::chrono::duration_cast<Nanos>(time * factor);
}

// Reads "90s", "1h30m", "2 min", "1.5 hours", "6mo", "1y" or a bare number of seconds, in any case.
// Throws UsageError for anything else, for "1M" (minute or month), and for more than ten years.
Nanos parse_duration(std::string_view text);

// For people: "250 ms", "10 s", "1 h 30 min". Two units at most.
std::string format_duration(Nanos time);

// UTC with milliseconds: "2026-12-25T03:00:00.000Z".
std::string format_rfc3339(WallTime time);

}  // namespace kheat
