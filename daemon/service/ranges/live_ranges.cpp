#include "daemon/service/ranges/live_ranges.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "daemon/service/ranges/ranges.h"

namespace kheat {
namespace {

// A cut this soon misses almost nothing of a command. A cut takes longer while a window waits for
// symbols.
constexpr Nanos kPromptCut = 10 * kMillisecond;

// A cut is scheduled only once it is this near, so a cancelled call leaves no timer behind.
constexpr Nanos kCutHorizon = 3 * kSecond;

// Stamps that differ by this much from one window to the next have followed a step of the clock.
constexpr Nanos kStampStep = 30 * kSecond;
// When the clock falls back, the store learns of it from the next window, and has redated history
// by the one after. Until then it is not known under which times the past is stored.
constexpr int kWindowsToSettle = 2;

// The edge of a window that was cut for a range that starts at `asked`. A command runs from the
// moment of asking, so for it a little too early is better than a little too late.
WallTime edge_nearest(TimeRange window, WallTime asked, bool for_command) {
  const Nanos late = window.to - asked;
  const bool earlier = asked - window.from < late || (for_command && late > kPromptCut);
  return earlier ? window.from : window.to;
}

}  // namespace

struct LiveRanges::Wait {
  CallPtr call;  // first, so that the call ends after `answer` has let go of what it holds
  RangeAnswer answer;
  v1::Range range;
  Nanos usual{};

  WallTime asked{};
  bool awaits_start = false;     // for the window that was cut when it asked
  std::optional<WallTime> from;  // of what is still to be answered
  std::optional<WallTime> end;   // the call is over with the first window that reaches this
  bool cut_scheduled = false;
  int windows_deferred = 0;
  std::optional<WallTime> gap_from;
  std::atomic<bool> answering = false;
};

LiveRanges::LiveRanges(Router& router, Clock clock, WallTime started)
    : router_(router),
      clock_(std::move(clock)),
      first_answer_(started + kSecond),
      newest_(started) {}

void LiveRanges::answer(const v1::Range& range, Nanos usual, CallPtr call, RangeAnswer answer) {
  check_range(range);
  const WallTime now = clock_.now();
  if (wall_from_ns(range.since_unix_ns()) > now && !stated_end(range) && !range.follow()) {
    throw UsageError("cannot use that range", "it starts in the future, and has no end",
                     "check the date and the time zone, or add --until");
  }
  const auto wait = std::make_shared<Wait>();
  wait->call = std::move(call);
  wait->answer = std::move(answer);
  wait->range = range;
  wait->usual = usual;
  admit(wait, !starts_now(range));
}

void LiveRanges::admit(const WaitPtr& wait, bool may_defer) {
  const bool cuts = starts_now(wait->range);
  const WallTime now = clock_.now();
  std::unique_lock lock(mutex_);
  if (may_defer && now < newest_ - kStampStep) return deferred_.push_back(wait);
  plan(*wait, now);
  if (wait->end && *wait->end <= newest_) {
    const TimeRange over = resolve_live(wait->range, wait->usual, newest_);
    lock.unlock();
    wait->answer(over, *wait->call);
    return;
  }
  waits_.push_back(wait);
  schedule_cut(*wait, now);
  lock.unlock();

  if (cuts) clock_.cut();
  wait->call->when_finished([this, weak = std::weak_ptr(wait)] {
    if (const WaitPtr finished = weak.lock()) finish(*finished);
  });
}

void LiveRanges::plan(Wait& wait, WallTime now) {
  const v1::Range& range = wait.range;
  wait.asked = now;
  wait.end = stated_end(range);
  wait.awaits_start = starts_now(range);
  if (wait.awaits_start) return;
  if (range.follow() || range.until_finished() || range.has_for_ns()) {
    wait.from = range.has_since_unix_ns() ? wall_from_ns(range.since_unix_ns())
                                          : newest_ - Nanos(range.last_ns());
    if (!wait.end && range.has_for_ns()) wait.end = now + Nanos(range.for_ns());
  } else if (!wait.end) {
    // A range that starts in the window under way is answered once that has something in it.
    wait.end = std::max(first_answer_, wall_from_ns(range.since_unix_ns()) + 1ns);
  }
}

void LiveRanges::finish(Wait& wait) {
  {
    const std::lock_guard lock(mutex_);
    const WallTime now = clock_.now();
    if (wait.end && *wait.end <= std::max(now, newest_)) return;
    wait.end = now;
    wait.range.clear_until_unix_ns();
    wait.range.clear_for_ns();
    wait.cut_scheduled = true;
  }
  clock_.cut();
}

void LiveRanges::schedule_cut(Wait& wait, WallTime now) const {
  if (!wait.end || wait.cut_scheduled || *wait.end - now > kCutHorizon) return;
  wait.cut_scheduled = true;
  clock_.cut_after(std::max(*wait.end - now, 0ns));
}

// Adjusts the waiting calls to a step of the clock. A length of time, as with --for, keeps its
// length. A stated moment stays as it is, unless it was read off the clock that has since been
// corrected.
void LiveRanges::follow_step(TimeRange window) {
  const Nanos step = window.from - newest_;
  const auto corrected = [&](WallTime time) { return time > window.to ? time + step : time; };
  if (step < 0ns) first_answer_ = std::min(first_answer_, window.to);
  for (const WaitPtr& wait : waits_) {
    v1::Range& range = wait->range;
    if (wait->end && !stated_end(range) && (step < 0ns || range.has_for_ns())) *wait->end += step;
    if (step > 0ns) continue;
    if (wait->asked > window.to) {
      if (range.has_since_unix_ns()) {
        range.set_since_unix_ns(ns_of(corrected(wall_from_ns(range.since_unix_ns()))));
      }
      if (range.has_until_unix_ns()) {
        range.set_until_unix_ns(ns_of(corrected(wall_from_ns(range.until_unix_ns()))));
      }
      if (const auto end = stated_end(range)) wait->end = end;
    }
    if (wait->from && *wait->from <= newest_) wait->from = corrected(*wait->from);
    if (wait->gap_from) wait->gap_from = corrected(*wait->gap_from);
    wait->asked = corrected(wait->asked);
  }
}

void LiveRanges::advance(TimeRange window) {
  const std::lock_guard lock(mutex_);
  if (std::chrono::abs(window.from - newest_) >= kStampStep) follow_step(window);
  newest_ = window.to;
  for (WaitPtr& wait : deferred_) {
    if (++wait->windows_deferred < kWindowsToSettle) continue;
    CallPtr call = wait->call;
    router_.post(std::move(call), [this, due = std::move(wait)] { admit(due, false); });
  }
  std::erase(deferred_, nullptr);
  for (WaitPtr& wait : waits_) {
    const CallPtr call = wait->call;
    try {
      if (!step(wait, window)) conclude(std::move(wait), window.to);
    } catch (const std::bad_alloc&) {
      call->fail(out_of_memory_error());
    }
  }
  std::erase(waits_, nullptr);
}

// What the answer holds, such as a trace, may be slow to release, so even a cancelled call goes to
// the pool.
void LiveRanges::conclude(WaitPtr wait, WallTime newest) {
  CallPtr call = wait->call;
  router_.post(std::move(call), [last = std::move(wait), newest] {
    if (last->call->cancelled()) return;
    TimeRange over = resolve_live(last->range, last->usual, newest);
    if (last->from) over = {*last->from, std::max(over.to, *last->from)};
    if (last->gap_from) last->call->send_gap(*last->gap_from, over.from);
    last->answer(over, *last->call);
  });
}

// False once only the call's last answer is left.
bool LiveRanges::step(const WaitPtr& wait, TimeRange window) {
  if (wait->call->cancelled()) return false;
  const v1::Range& range = wait->range;
  if (wait->awaits_start) {
    if (window.to < wait->asked) return true;
    wait->awaits_start = false;
    // Finish may have come before the cut did.
    const bool only_window = wait->end && window.to >= *wait->end;
    wait->from =
        only_window ? window.from : edge_nearest(window, wait->asked, range.until_finished());
    if (range.has_for_ns()) wait->end = *wait->from + Nanos(range.for_ns());
  }
  if (wait->end && window.to >= *wait->end) return false;
  schedule_cut(*wait, clock_.now());
  if (range.follow() && stretch_is_over(range, *wait->from, window.to)) emit(wait, window.to);
  return true;
}

void LiveRanges::emit(const WaitPtr& wait, WallTime to) {
  // The last answer is still being made, so this stretch is merged into the next.
  if (wait->answering) return;
  const TimeRange stretch{*std::exchange(wait->from, to), to};
  if (wait->call->backed_up()) {
    if (!wait->gap_from) wait->gap_from = stretch.from;
    return;
  }
  wait->answering = true;
  router_.post(wait->call, [wait, stretch, gap_from = std::exchange(wait->gap_from, {})] {
    if (gap_from) wait->call->send_gap(*gap_from, stretch.from);
    wait->answer(stretch, *wait->call);
    wait->answering = false;
  });
}

void LiveRanges::clear() {
  std::array<std::vector<WaitPtr>, 2> dropped;
  const std::lock_guard lock(mutex_);
  dropped[0].swap(waits_);
  dropped[1].swap(deferred_);
}

}  // namespace kheat
