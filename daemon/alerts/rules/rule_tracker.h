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
#include "daemon/model/rate_need.h"

namespace kheat {

struct Transition {
  // While a subject fires and is hot, it has `lasted` every kFollowStep.
  enum class Kind : std::uint8_t { fired, peaked, lasted, resolved, blinded, sighted };

  Kind kind = Kind::fired;
  WallTime time{};
  WallTime began{};      // fired and blinded; for lasted, the start of that step
  AlertSubject subject;  // not for blinded and sighted, which are about the whole rule
  double cores = 0;      // each of these is per second: for a measure of time, seconds
  double peak_cores = 0;
  double usual_cores = 0;
  double cycles_per_second = 0;
  double threshold = 0;  // as `cores`, or cycles per second
  std::uint16_t cpu = kAnyCpu;
  bool usual_unknown = false;  // fired: it was this busy when history began
  std::string reason;          // blinded, and resolved other than by cooling down
};

// The first and the last time that a tracker met each of its limits.
struct TrackerBounds {
  std::optional<TimeRange> most_firing;    // a subject that broke the rule did not fire
  std::optional<TimeRange> most_subjects;  // a cost that mattered was forgotten
};

// Turns windows into one rule's transitions. A sampled cost is noisy, so comparing each window with
// the threshold would make alerts flap. The tracker therefore keeps each subject's cost over the
// rule's span (its `for`), and uses one test to fire and another to resolve.
//
// A subject fires when its mean over the span is above the threshold, and so is most of the span.
// It resolves when the mean is below 80% of the threshold and a one-sided CUSUM (cumulative sum)
// test agrees: the cost's shortfall against that 80% mark, summed over windows and never let below
// zero, has reached savings_needed(). A subject that is above a multiple of its usual cost from the
// first window on was never seen quiet, so after kProbation its mean becomes its usual cost.
//
// The Alerter owns one for each rule, on its own thread, and try_rules() makes others for a query.
// One thread at a time; no I/O and no clock. A window takes O(rows + subjects), and a subject takes
// one Slice for each window of the span in which it ran (on each CPU, for a rule on single CPUs).
class RuleTracker {
 public:
  static constexpr std::size_t kMostSubjects = 2048;
  static constexpr std::size_t kMostFiring = 32;
  // The usual cost is an exponential moving average with this time constant.
  static constexpr Nanos kMemory = kDay;
  static constexpr Nanos kProbation = kHour;
  static constexpr Nanos kFollowStep = 5 * kSecond;
  // A cost is near the threshold once its mean over the span has come this share of the way there
  // from the usual cost.
  static constexpr double kNearShare = 0.5;

  explicit RuleTracker(AlertRule rule)
      : rule_(std::move(rule)), source_(row_source_for(rule_)), reader_(rule_) {}

  const AlertRule& rule() const { return rule_; }

  // Before the first observe(): learns usual costs from a past window, except for the subjects that
  // were firing then.
  void learn(const Window& window, const std::function<bool(const AlertSubject&)>& was_firing);
  // Before the first observe(): carries on with an alert that an earlier tracker raised.
  void resume_firing(const Transition& fired);
  void resume_blind() { blind_ = true; }
  // Before the first observe(): the rule has only now switched its trace on, so older windows that
  // lack it do not make the rule blind.
  void expect_trace_from(WallTime now) { trace_asked_ = now; }

  // Before the first observe(): the caller will pass rate_need() on. So a breach that may be the
  // noise of a low rate can wait for the next window.
  void expect_rate_to_follow() { rate_follows_ = true; }

  std::vector<Transition> observe(const Window& window);
  // After observe(): what frequency = "auto" should do for this rule. The full rate while a cost is
  // near the threshold or fires, and the evidence rate for the last seconds before it would fire
  // and the first ones after.
  RateNeed rate_need() const;
  // Call it when no window has come for too long. The rule goes blind.
  std::vector<Transition> stall(WallTime now);

  // How often a bound has kept a subject from being tracked or from firing, counted in each window.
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
  // The windows of the span in which a subject ran.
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
    double savings = 0;              // the CUSUM statistic, while it fires
    std::optional<Slice> probation;  // its cost since it fired with no usual cost known
    unsigned repeats = 0;            // how often it has fired again within an hour of resolving
    WallTime fired{};
    WallTime followed{};  // when it last fired or lasted
    WallTime resolved{};
  };
  // How much time the usual costs rest on. Data without owners teaches nothing of the subjects that
  // need them, so those count their own.
  struct Learnt {
    Nanos all{};
    Nanos with_owners{};

    Nanos of(const AlertSubject& subject) const {
      return subject.needs_owners() ? with_owners : all;
    }
  };

  Track& track_of(const AlertSubject& subject);
  void record(const Window& window, const WindowRows& measured);
  void retire(const Slice& oldest);
  void forget_span();
  void meet(std::optional<TimeRange>& bound);
  void go_blind(WallTime began, WallTime now, std::string reason, std::vector<Transition>& out);

  bool lacks_history(const AlertSubject& subject) const;
  bool can_fire(const AlertSubject& subject, const Track& track) const;
  double amount(const Weight& weight) const;
  double cost(const Weight& weight, Nanos covered) const;
  double threshold_of(const Track& track) const;
  double savings_needed(const Track& track) const;
  void add_learnt(Nanos covered);
  RateLevel level_for(const Track& track, const Series& series) const;
  bool may_be_noise(const Series& series, double threshold) const;
  std::optional<WallTime> breach_start(const Series& series, double threshold) const;
  std::optional<Transition> hottest_breach(const AlertSubject& subject, const Track& track) const;
  Transition resolve(const AlertSubject& subject, Track& track);
  void judge_quiet(const AlertSubject& subject, Track& track, std::vector<Transition>& out);
  void judge_firing(const AlertSubject& subject, Track& track, std::vector<Transition>& out);

  AlertRule rule_;
  RowSource source_;
  CostReader reader_;
  std::map<AlertSubject, Track> tracks_;
  std::deque<Slice> span_;  // every window of the span, without weights
  Nanos span_covered_{};
  Learnt learnt_;
  std::optional<WallTime> last_end_;
  WallTime trace_asked_{};
  std::size_t cpus_ = 1;
  std::uint32_t frequency_ = 99;
  std::size_t firing_ = 0;
  bool rate_follows_ = false;
  bool below_full_rate_ = false;  // of the newest window
  bool blind_ = false;
  bool has_judged_ = false;
  std::uint64_t turned_away_ = 0;
  TrackerBounds bounds_;
};

}  // namespace kheat
