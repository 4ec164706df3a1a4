#include "client/tui/period.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "client/output/format.h"
#include "client/time_spec.h"
#include "common/error.h"

namespace kheat {
namespace {

constexpr Nanos kUsualPeriod = 10 * kSecond;
constexpr std::array kPeriodLengths{kSecond, 3 * kSecond, kUsualPeriod, kMinute, 10 * kMinute,
                                    kHour,   6 * kHour,   kDay,         7 * kDay};

}  // namespace

Period::Period(const v1::Range& start, bool recorded) : recorded_(recorded) {
  if (start.has_since_unix_ns()) since_ = wall_from_ns(start.since_unix_ns());
  if (start.has_until_unix_ns()) until_ = wall_from_ns(start.until_unix_ns());
  if (start.has_last_ns()) length_ = Nanos(start.last_ns());
  if (!since_ && !length_ && !recorded) length_ = kUsualPeriod;
}

v1::Range Period::range() const {
  v1::Range range;
  if (since_) range.set_since_unix_ns(ns_of(*since_));
  if (until_) range.set_until_unix_ns(ns_of(*until_));
  if (length_) range.set_last_ns(length_->count());
  range.set_watching(live());
  return range;
}

void Period::set_extent(WallTime oldest, WallTime newest) {
  oldest_ = oldest;
  newest_ = std::max(newest_, newest);
}

bool Period::set_shown(const v1::Coverage& coverage) {
  shown_to_ = wall_from_ns(coverage.to_unix_ns());
  // One host's recording may end before the others.
  if (!until_) newest_ = recorded_ ? std::max(newest_, shown_to_) : shown_to_;
  // A range that is shorter than the windows of old history is mostly empty. It grows to the one
  // that holds the time. Those windows start on round times.
  constexpr Nanos kLongestWindow = 10 * kMinute;
  const std::optional<WallTime> sought = std::exchange(sought_, std::nullopt);
  if (!sought || coverage.covered_seconds() > 0 || coverage.dropped().empty() ||
      length() >= kLongestWindow) {
    return false;
  }
  const Nanos span = length() < kMinute ? kMinute : kLongestWindow;
  show(*sought - sought->time_since_epoch() % span, span, newest_);
  sought_ = sought;
  return true;
}

void Period::go_to(std::string_view text, WallTime now) {
  if (newest_ == WallTime{}) throw Error("there is no data yet", "", "try again in a moment");
  const WallTime present = recorded_ ? newest_ : std::max(now, newest_);
  const Stretch stretch = parse_stretch(text, present);
  // Times are shown in whole seconds, so the first one shown may be just before the data.
  const bool too_early = stretch.to ? *stretch.to <= oldest_ : stretch.from + kSecond <= oldest_;
  if (too_early || stretch.from > present) {
    throw Error(
        fmt::format("there is no data at {}", format_moment(stretch.from, now)),
        fmt::format("{} runs from {} to {}", recorded_ ? "the recording" : "history",
                    format_moment(oldest_, now), recorded_ ? format_moment(newest_, now) : "now"));
  }
  const WallTime from = std::max(stretch.from, oldest_);
  Nanos span = length_.value_or(length() > 2 * kUsualPeriod ? kUsualPeriod : kSecond);
  if (stretch.to) span = std::max(kSecond, std::min(*stretch.to, present) - from);
  show(from, span, present);
  if (!stretch.to) sought_ = from;
}

// A range that reaches the end of the data follows it.
void Period::show(WallTime from, Nanos span, WallTime end_of_data) {
  length_ = span;
  since_.reset();
  until_ = from + span;
  if (*until_ >= end_of_data) until_.reset();
}

Nanos Period::length() const {
  return length_.value_or(std::max(kSecond, until_.value_or(newest_) - since_.value_or(oldest_)));
}

void Period::end_at(WallTime until) {
  sought_.reset();
  length_ = length();
  since_.reset();
  until_ = std::max(until, std::min(oldest_ + *length_, newest_));
}

void Period::toggle_pause() {
  if (until_) {
    length_ = length();
    since_.reset();
    until_.reset();
  } else if (shown_to_ != WallTime{} && !recorded_) {
    until_ = shown_to_;
  }
}

void Period::earlier() {
  if (newest_ == WallTime{}) return;
  // All of a recording has nothing before it, so the first step goes to its last part.
  if (!length_ && !since_ && !until_) {
    length_ = length() > 2 * kUsualPeriod ? kUsualPeriod : kSecond;
    return;
  }
  end_at(until_.value_or(newest_) - length());
}

void Period::later() {
  if (newest_ == WallTime{}) return;
  if (!length_ && !since_ && !until_) {
    earlier();
    end_at(oldest_);
  } else if (until_) {
    end_at(*until_ + length());
    if (*until_ >= newest_) until_.reset();
  }
}

void Period::longer() {
  const auto* next = std::upper_bound(kPeriodLengths.begin(), kPeriodLengths.end(), length());
  if (next == kPeriodLengths.end()) return;
  length_ = *next;
  since_.reset();
  if (recorded_ && *next >= newest_ - oldest_) {
    length_.reset();
    until_.reset();
  }
}

void Period::shorter() {
  const auto* same = std::lower_bound(kPeriodLengths.begin(), kPeriodLengths.end(), length());
  if (same == kPeriodLengths.begin()) return;
  length_ = *(same - 1);
  since_.reset();
}

}  // namespace kheat
