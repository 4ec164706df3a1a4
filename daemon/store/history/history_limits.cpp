#include "daemon/store/history/history_limits.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/model/time_ranges.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/history/retention.h"

namespace kheat {
namespace {

std::string in_megabytes(std::uint64_t bytes) {
  return fmt::format("{:.{}f} MB", static_cast<double>(bytes) / 1e6, bytes < 10'000'000 ? 1 : 0);
}

std::string end_of_grace(const GracedLimit& limit) {
  return fmt::format("in {}, at {}Z,", format_duration(limit.grace_left),
                     format_rfc3339(wall_now() + limit.grace_left).substr(0, 16));
}

// Guesses an earlier run's `keep`. History that was kept under `keep` is that long, or at most one
// block longer. Any other length does not reveal the setting, and the default is the likeliest.
Nanos presumed_keep(Nanos keep, Nanos length) {
  constexpr Nanos kRounding = 5 * kSecond;
  if (length > keep + std::min(keep / 5, 15 * kMinute) + kRounding) {
    return std::max(length + 2 * kGrace, StoreOptions().keep);
  }
  return length < keep - kRounding ? std::max(keep, StoreOptions().keep) : keep;
}

std::uint64_t presumed_max_bytes(std::uint64_t max_bytes, std::uint64_t used) {
  if (used <= database_bytes_within(max_bytes) + wal_bytes_within(max_bytes)) return max_bytes;
  return std::max(2 * used, StoreOptions().max_bytes);
}

// Every field is saved as a whole number.
std::int64_t number_in(const std::int64_t* field) { return *field; }
std::int64_t number_in(const Nanos* field) { return field->count(); }
std::int64_t number_in(const WallTime* field) { return ns_of(*field); }
void assign(std::int64_t* field, std::int64_t number) { *field = number; }
void assign(Nanos* field, std::int64_t number) { *field = Nanos(number); }
void assign(WallTime* field, std::int64_t number) { *field = wall_from_ns(number); }

}  // namespace

void GracedLimit::want(std::int64_t value) {
  in_force = std::max(in_force, value);
  if (std::exchange(wanted, value) != value) grace_left = pending() ? kGrace : 0ns;
}

void GracedLimit::pass(Nanos time) {
  grace_left = std::max(grace_left - time, 0ns);
  if (grace_left == 0ns) in_force = wanted;
}

std::vector<std::pair<std::string_view, HistoryLimits::State::Field>>
HistoryLimits::State::fields() {
  return {{"keep", &keep.in_force},
          {"keep_wanted", &keep.wanted},
          {"keep_grace", &keep.grace_left},
          {"max_size", &size.in_force},
          {"max_size_wanted", &size.wanted},
          {"max_size_grace", &size.grace_left},
          {"deleted_from", &deleted.from},
          {"deleted_to", &deleted.to},
          {"deleted_for_size", &deleted_for_size},
          {"deleted_under_max_size", &evicted_under},
          {"events_deleted_to", &events_evicted_until}};
}

std::optional<HistoryLimits::State> HistoryLimits::parse(std::string_view text) {
  State state;
  const std::vector<std::string_view> words = split_words(text);
  for (const auto& [name, field] : state.fields()) {
    const auto at = std::find(words.begin(), words.end(), name);
    const auto value = words.end() - at < 2 ? std::nullopt : parse_integer<std::int64_t>(at[1]);
    if (!value || *value < 0 || *value > ns_of(limits::kLatestTime)) return std::nullopt;
    std::visit([&](auto* target) { assign(target, *value); }, field);
  }
  if (!text.ends_with('\n') || state.keep.grace_left > kGrace || state.size.grace_left > kGrace) {
    return std::nullopt;
  }
  return state;
}

std::string HistoryLimits::text() const {
  const std::lock_guard lock(mutex_);
  State state = state_;
  std::string text;
  for (const auto& [name, field] : state.fields()) {
    const std::int64_t number = std::visit([](auto* source) { return number_in(source); }, field);
    text += fmt::format("{} {}\n", name, number);
  }
  return text;
}

void HistoryLimits::start(std::string_view saved, const Holdings& held) {
  const std::lock_guard lock(mutex_);
  if (const std::optional<State> state = parse(saved); state && held.extent) {
    state_ = *state;
  } else if (held.extent) {
    const Nanos length = held.extent->to - held.extent->from;
    state_.keep.want(presumed_keep(wanted_.keep, length).count());
    state_.size.want(static_cast<std::int64_t>(presumed_max_bytes(wanted_.max_bytes, held.bytes)));
  }
  started_ = true;
  apply(held);
}

bool HistoryLimits::started() const {
  const std::lock_guard lock(mutex_);
  return started_;
}

void HistoryLimits::want(const StoreOptions& options, const Holdings& held) {
  const std::lock_guard lock(mutex_);
  wanted_ = options;
  if (started_) apply(held);
}

void HistoryLimits::apply(const Holdings& held) {
  const State before = state_;
  if (!held.extent) state_ = {};
  state_.keep.want(wanted_.keep.count());
  state_.size.want(static_cast<std::int64_t>(wanted_.max_bytes));
  if (before.keep.pending() && !state_.keep.pending()) {
    log::info("history.keep is {}, and nothing is to be deleted early",
              format_duration(wanted_.keep));
  }
  if (before.size.pending() && !state_.size.pending()) {
    log::info("history.max_size is {}, and nothing is to be deleted early",
              in_megabytes(wanted_.max_bytes));
  }
  for (const std::string& warning : warnings(held)) log::warning("{}", warning);
}

void HistoryLimits::pass(Nanos time) {
  const std::lock_guard lock(mutex_);
  const State before = state_;
  state_.keep.pass(time);
  state_.size.pass(time);
  if (before.keep.pending() && !state_.keep.pending()) {
    log::info("history.keep = {} is now in force", format_duration(Nanos(state_.keep.in_force)));
  }
  if (before.size.pending() && !state_.size.pending()) {
    log::info("history.max_size = {} is now in force", in_megabytes(state_.size.in_force));
  }
}

Nanos HistoryLimits::keep() const {
  const std::lock_guard lock(mutex_);
  return started_ ? Nanos(state_.keep.in_force) : wanted_.keep;
}

std::uint64_t HistoryLimits::max_bytes() const {
  const std::lock_guard lock(mutex_);
  return started_ ? state_.size.in_force : wanted_.max_bytes;
}

std::uint64_t HistoryLimits::max_bytes_on_filling_disk(std::uint64_t used,
                                                       std::uint64_t shortfall) const {
  const std::lock_guard lock(mutex_);
  if (shortfall == 0) return state_.size.in_force;
  return std::clamp<std::uint64_t>(used - std::min(used, shortfall), state_.size.wanted,
                                   state_.size.in_force);
}

void HistoryLimits::note_deleted(Bound bound, std::optional<TimeRange> lost) {
  const std::lock_guard lock(mutex_);
  if (bound == Bound::history_size) state_.evicted_under = state_.size.wanted;
  if (!lost) return;
  TimeRange& deleted = state_.deleted;
  if (deleted.to == WallTime{}) deleted = *lost;
  deleted = {std::min(deleted.from, lost->from), std::max(deleted.to, lost->to)};
  state_.deleted_for_size = bound == Bound::history_size ? 1 : 0;
}

void HistoryLimits::note_events_evicted(WallTime until) {
  const std::lock_guard lock(mutex_);
  state_.events_evicted_until = std::max(state_.events_evicted_until, until);
}

void HistoryLimits::redate(const Redating& redating) {
  const std::lock_guard lock(mutex_);
  state_.deleted = redating(state_.deleted);
  state_.events_evicted_until = redating(state_.events_evicted_until);
}

std::optional<Bound> HistoryLimits::cut_short_by(TimeRange range) const {
  const std::lock_guard lock(mutex_);
  if (state_.deleted.to == WallTime{} || !overlap(range, state_.deleted)) return std::nullopt;
  return state_.deleted_for_size != 0 ? Bound::history_size : Bound::history_keep;
}

WallTime HistoryLimits::events_evicted_until() const {
  const std::lock_guard lock(mutex_);
  return state_.events_evicted_until;
}

bool HistoryLimits::has_evicted() const {
  const std::lock_guard lock(mutex_);
  return state_.evicted_under != 0;
}

// A lower limit that will have nothing to delete when its grace ends is no cause for alarm.
std::vector<std::string> HistoryLimits::warnings(const Holdings& held) const {
  std::vector<std::string> lines;
  if (!held.extent) return lines;
  const Nanos length = held.extent->to - held.extent->from;
  if (const GracedLimit& keep = state_.keep;
      keep.pending() && length + keep.grace_left > Nanos(keep.wanted)) {
    lines.push_back(fmt::format(
        "history.keep is {}, so {} all history older than that will be deleted. It now reaches "
        "back {}. To prevent that, raise history.keep and reload{}.",
        format_duration(Nanos(keep.wanted)), end_of_grace(keep), format_duration(length),
        Nanos(keep.wanted) < kHour ? "; months are written as in \"6mo\"" : ""));
  }
  if (const std::uint64_t room = database_bytes_within(state_.size.wanted);
      state_.size.pending() && held.bytes > room) {
    lines.push_back(fmt::format(
        "history.max_size is {}, so {} the oldest {} of history's {} will be deleted, or sooner if "
        "the disk fills. To prevent that, raise history.max_size and reload.",
        in_megabytes(state_.size.wanted), end_of_grace(state_.size),
        in_megabytes(held.bytes - room), in_megabytes(held.bytes)));
  }
  return lines;
}

void HistoryLimits::report(const Holdings& held, Health& health) const {
  const std::lock_guard lock(mutex_);
  for (std::string& warning : warnings(held)) health.problems.push_back(std::move(warning));
  const Nanos keep(state_.keep.wanted);
  if (state_.size.in_force > state_.evicted_under || !held.extent || state_.deleted_for_size == 0 ||
      state_.deleted.to <= held.extent->to - keep) {
    return;
  }
  // A cap that works as configured needs no action, so this is a feature's state and not a problem.
  health.features.push_back(
      {"full_history", false,
       fmt::format("history.max_size ({}) has room for {} of the {} that history.keep asks for",
                   in_megabytes(state_.size.in_force),
                   format_duration(held.extent->to - held.extent->from), format_duration(keep)),
       "raise history.max_size to keep more"});
}

}  // namespace kheat
