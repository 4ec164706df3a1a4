#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

namespace kheat {

// A length of time.
using Nanos = std::int64_t;
// Nanoseconds since 1970, UTC.
using WallTime = std::int64_t;
// CLOCK_MONOTONIC, which BPF programs and perf records share with the daemon.
using MonoTime = std::int64_t;

inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kMinute = 60 * kSecond;
inline constexpr Nanos kHour = 60 * kMinute;
inline constexpr Nanos kDay = 24 * kHour;

// 0 if there is no such clock, as for a process that has ended.
Nanos read_clock(clockid_t clock);
WallTime wall_now();
MonoTime mono_now();

// What the wall clock, as it is set now, showed at a recent moment.
inline WallTime wall_time_of(MonoTime time) { return wall_now() - (mono_now() - time); }
// The reverse.
inline MonoTime mono_time_of(WallTime time) { return mono_now() - (wall_now() - time); }

inline double to_seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

// Reads "90s", "1h30m", "2 min", "1.5 hours", "6mo", "1y" or a bare number of seconds, in any case.
// Throws UsageError for anything else, for "1M" (minute or month), and for more than ten years.
Nanos parse_duration(std::string_view text);

// For people: "250 ms", "10 s", "1 h 30 min". Two units at most.
std::string format_duration(Nanos time);

// UTC with milliseconds: "2026-12-25T03:00:00.000Z".
std::string format_rfc3339(WallTime time);

}  // namespace kheat
