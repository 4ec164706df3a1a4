#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/alerts/rules/rule.h"
#include "daemon/alerts/rules/rule_costs.h"

namespace kheat {

struct Transition {
  enum class Kind : std::uint8_t { fired, peaked, resolved, blinded, sighted };

  Kind kind = Kind::fired;
  WallTime time{};
  WallTime began{};   // fired and blinded
  ModuleName module;  // not for blinded and sighted, which are about the whole rule
  double cores = 0;
  double peak_cores = 0;
  double usual_cores = 0;
  double cycles_per_second = 0;
  double threshold = 0;  // cores, or cycles per second
  std::uint16_t cpu = kAnyCpu;
  bool usual_unknown = false;  // fired: it was this busy when history began
  std::string reason;          // blinded, and resolved other than by cooling down
};

// From when to when a tracker's limits have hurt it.
struct TrackerBounds {
  std::optional<TimeRange> most_firing;   // a module that broke the rule did not fire
  std::optional<TimeRange> most_modules;  // a cost that mattered was forgotten
};

// Turns windows into one rule's transitions. No I/O and no clock. O(rows + modules) a window.
//
// A module fires when its mean over the span is above the threshold, and so is most of the span.
// It resolves when the mean is below 80% of the threshold, and has saved more against that mark
// than chance would: see savings_needed(). One that was above a multiple of the usual cost from the
// first window on was never seen quiet, so after kProbation its mean becomes its usual cost.
class RuleTracker {
 public:
  static constexpr std::size_t kMostModules = 2048;
  static constexpr std::size_t kMostFiring = 32;
  // The usual cost is a mean that forgets in this time.
  static constexpr Nanos kMemory = kDay;
  static constexpr Nanos kProbation = kHour;

  explicit RuleTracker(AlertRule rule) : rule_(std::move(rule)) {}

  const AlertRule& rule() const { return rule_; }

  // Before the first window: takes in a past one for the usual costs, but for the modules that
  // were firing then.
  void learn(const Window& window, const std::function<bool(const ModuleName&)>& was_firing);
  // Before the first window: carries on with an alert that an earlier tracker raised.
  void resume_firing(const Transition& fired);
  void resume_blind() { blind_ = true; }

  std::vector<Transition> observe(const Window& window);
  // No window has come for too long.
  std::vector<Transition> stall(WallTime now);

  // Modules that a bound kept from being tracked, or from firing, window by window.
  std::uint64_t turned_away() const { return turned_away_; }
  const TrackerBounds& bounds() const { return bounds_; }
  // Whether it has ever seen a whole span.
  bool has_judged() const { return has_judged_; }
  bool is_blind() const { return blind_; }

 private:
  struct Slice {
    TimeRange range;
    Nanos covered{};
    Weight weight;
  };
  // The windows of the span in which a module ran.
  struct Series {
    std::deque<Slice> slices;
    Weight sum;
  };
  struct Track {
    std::map<std::uint16_t, Series> by_cpu;
    double usual = 0;
    bool newly_loaded = false;
    bool firing = false;
    double peak = 0;
    double savings = 0;
    std::optional<Slice> probation;  // its cost since it fired with no usual cost known
    unsigned repeats = 0;            // how often it has fired again within an hour of resolving
    WallTime resolved{};
  };

  Track& track_of(const ModuleName& module);
  void record(const Window& window);
  void retire(const Slice& oldest);
  void forget_span();
  void meet(std::optional<TimeRange>& bound);
  void go_blind(WallTime began, WallTime now, std::string reason, std::vector<Transition>& out);

  bool lacks_history() const;
  double amount(const Weight& weight) const;
  double threshold_of(const Track& track) const;
  double savings_needed(const Track& track) const;
  double learning_rate(Nanos covered);
  std::optional<WallTime> breach_start(const Series& series, double threshold) const;
  std::optional<Transition> hottest_breach(const ModuleName& module, const Track& track) const;
  Transition resolve(const ModuleName& module, Track& track);
  void judge_quiet(const ModuleName& module, Track& track, std::vector<Transition>& out);
  void judge_firing(const ModuleName& module, Track& track, std::vector<Transition>& out);

  AlertRule rule_;
  CostReader reader_;
  std::map<ModuleName, Track> tracks_;
  std::deque<Slice> span_;  // every window of it, without weights
  Nanos span_covered_{};
  Nanos learnt_{};
  std::optional<WallTime> last_end_;
  std::size_t cpus_ = 1;
  std::uint32_t frequency_ = 99;
  std::size_t firing_ = 0;
  bool blind_ = false;
  bool has_judged_ = false;
  std::uint64_t turned_away_ = 0;
  TrackerBounds bounds_;
};

}  // namespace kheat
