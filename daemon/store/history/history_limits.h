#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "daemon/model/bounds.h"
#include "daemon/model/health.h"
#include "daemon/store/history/redating.h"
#include "daemon/store/store.h"

namespace kheat {

// How long kheatd runs under a lower limit before that deletes anything. It is counted in windows,
// so neither a leap of the clock nor a weekend's downtime uses it up.
inline constexpr Nanos kGrace = kDay;

// A limit that rises at once, and falls only after kGrace.
struct GracedLimit {
  std::int64_t in_force = 0;
  std::int64_t wanted = 0;
  Nanos grace_left{};

  bool pending() const { return wanted < in_force; }
  // Another lower value starts the grace anew.
  void want(std::int64_t value);
  void pass(Nanos time);
};

// What history holds.
struct Holdings {
  std::optional<TimeRange> extent;
  std::uint64_t bytes = 0;
};

// The `keep` and `max_size` that are in force, those that wait for their grace to end, and what
// they have deleted. All of it outlasts a restart, as text that the history writer saves. Any
// thread; no I/O but the log.
class HistoryLimits {
 public:
  // Call it once all of history is known. `saved` is an earlier text(). If there is none, the
  // earlier limits are guessed from the length and size of history.
  void start(std::string_view saved, const Holdings& held);
  bool started() const;
  std::string text() const;

  void want(const StoreOptions& options, const Holdings& held);
  // kheatd has run for that much longer.
  void pass(Nanos time);

  Nanos keep() const;
  std::uint64_t max_bytes() const;
  // The cap to apply while the disk is `shortfall` bytes short of its reserve. If a lower max_size
  // is waiting out its grace, the cap falls towards it early, by enough to free those bytes.
  std::uint64_t max_bytes_on_filling_disk(std::uint64_t used, std::uint64_t shortfall) const;

  // Notes that this limit has deleted windows. `lost` is the time that no other tier covers.
  void note_deleted(Bound bound, std::optional<TimeRange> lost);
  void note_events_evicted(WallTime until);
  void redate(const Redating& redating);
  std::optional<Bound> cut_short_by(TimeRange range) const;
  WallTime events_evicted_until() const;
  // Whether max_size has ever deleted windows.
  bool has_evicted() const;

  void report(const Holdings& held, Health& health) const;

 private:
  struct State {
    GracedLimit keep, size;
    TimeRange deleted;
    std::int64_t deleted_for_size = 0;  // 1 if max_size, not keep, last extended `deleted`
    std::int64_t evicted_under = 0;     // the max_size that last deleted windows
    WallTime events_evicted_until{};

    using Field = std::variant<std::int64_t*, Nanos*, WallTime*>;
    std::vector<std::pair<std::string_view, Field>> fields();
  };

  static std::optional<State> parse(std::string_view text);
  void apply(const Holdings& held);
  std::vector<std::string> warnings(const Holdings& held) const;

  mutable std::mutex mutex_;
  StoreOptions wanted_;
  State state_;
  bool started_ = false;
};

}  // namespace kheat
