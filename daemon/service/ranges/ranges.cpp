#include "daemon/service/ranges/ranges.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"

namespace kheat {
namespace {

// Within these, no sum of a moment and a length overflows.
constexpr Nanos kLongestRange = 36500 * kDay;
constexpr WallTime kLatestMoment{66000 * kDay};

// How far from a whole second a window may end.
constexpr Nanos kWindowJitter = 50 * kMillisecond;

UsageError bad_range(const std::string& cause, const std::string& fix = {}) {
  return UsageError("cannot use that range", cause, fix);
}

}  // namespace

void check_range(const v1::Range& range) {
  for (const Nanos length :
       {Nanos(range.last_ns()), Nanos(range.for_ns()), Nanos(range.interval_ns())}) {
    if (length < 0ns || length > kLongestRange) {
      throw bad_range("a length of time is negative, or more than a century");
    }
  }
  for (const WallTime moment :
       {wall_from_ns(range.since_unix_ns()), wall_from_ns(range.until_unix_ns())}) {
    if (moment < WallTime(-kLongestRange) || moment > kLatestMoment) {
      throw bad_range("it does not lie between the years 1870 and 2150");
    }
  }
  if ((range.has_for_ns() && range.for_ns() == 0) ||
      (range.has_last_ns() && range.last_ns() == 0)) {
    throw bad_range("its length is 0", "give a length such as 10s");
  }
  if (range.has_since_unix_ns() && range.has_until_unix_ns() &&
      range.since_unix_ns() >= range.until_unix_ns()) {
    throw bad_range("it does not start before it ends", "make --since earlier than --until");
  }
  if (range.has_for_ns() && range.has_until_unix_ns()) {
    throw bad_range("--for and --until both say when it ends", "give one of them");
  }
}

std::optional<WallTime> stated_end(const v1::Range& range) {
  if (range.has_until_unix_ns()) return wall_from_ns(range.until_unix_ns());
  if (range.has_since_unix_ns() && range.has_for_ns()) {
    return wall_from_ns(range.since_unix_ns()) + Nanos(range.for_ns());
  }
  return std::nullopt;
}

bool starts_now(const v1::Range& range) {
  return (range.has_for_ns() || range.until_finished()) && !range.has_since_unix_ns() &&
         !range.has_last_ns();
}

v1::Range from_oldest(v1::Range range, WallTime oldest) {
  if (range.has_since_unix_ns() && (range.has_for_ns() || range.until_finished())) {
    range.set_since_unix_ns(ns_of(std::max(wall_from_ns(range.since_unix_ns()), oldest)));
  }
  return range;
}

TimeRange resolve_live(const v1::Range& range, Nanos usual, WallTime newest) {
  const WallTime to = stated_end(range).value_or(newest);
  const Nanos length = range.has_last_ns() ? Nanos(range.last_ns()) : usual;
  const WallTime from =
      range.has_since_unix_ns() ? wall_from_ns(range.since_unix_ns()) : to - length;
  return {from, std::max(from, to)};
}

TimeRange resolve_recorded(const v1::Range& range, TimeRange extent) {
  if (range.until_finished() || (range.has_for_ns() && !range.has_since_unix_ns())) {
    throw UsageError("cannot sample ahead in a recording", "it holds only the past",
                     "leave out --for, or choose a part of it with --since and --until");
  }
  if (range.has_since_unix_ns() && wall_from_ns(range.since_unix_ns()) >= extent.to) {
    throw UsageError("that range starts after the recording ends",
                     fmt::format("it runs from {} to {}", format_rfc3339(extent.from),
                                 format_rfc3339(extent.to)),
                     "leave out --since to see all of it");
  }
  const WallTime to = stated_end(range).value_or(extent.to);
  WallTime from = range.has_last_ns() ? to - Nanos(range.last_ns()) : extent.from;
  if (range.has_since_unix_ns()) from = wall_from_ns(range.since_unix_ns());
  return {std::min(from, to), to};
}

bool stretch_is_over(const v1::Range& range, WallTime from, WallTime end) {
  const WallTime second = std::chrono::time_point_cast<std::chrono::seconds>(from + kWindowJitter);
  return end + kWindowJitter >= second + std::max(Nanos(range.interval_ns()), kSecond);
}

bool reaches_ahead(const v1::Range& range) {
  if (range.follow() || range.until_finished()) return true;
  if (range.has_for_ns()) {
    return !range.has_since_unix_ns() || range.since_unix_ns() > ns_of(wall_now()) - range.for_ns();
  }
  return range.until_unix_ns() > ns_of(wall_now());
}

}  // namespace kheat
