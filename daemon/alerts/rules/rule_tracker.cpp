#include "daemon/alerts/rules/rule_tracker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "daemon/model/bounds.h"

namespace kheat {
namespace {

constexpr double kResolveShare = 0.8;
// Windows do not end exactly on the second.
constexpr Nanos kSpanSlack = 50 * kMillisecond;
constexpr Nanos kLongestUnnoticedGap = 5 * kSecond;

double per_second(double amount, Nanos time) { return time > 0ns ? amount / to_seconds(time) : 0; }

// Whether so many samples are missing for want of a counter that a busy subject may look quiet.
bool is_starved(const Window& window) {
  constexpr double kShareThatBlinds = 0.25;
  constexpr std::uint64_t kFewestThatBlind = 10;
  const auto missing = window.bounds.find(Bound::counter_starved);
  if (missing == window.bounds.end() || missing->second < kFewestThatBlind) return false;
  // CPU by CPU, since the busy subject may be on the one CPU that has no counter.
  return std::ranges::any_of(window.cpus, [](const CpuTally& cpu) {
    const auto expected = static_cast<double>(cpu.received - cpu.idle + cpu.unseen);
    return cpu.unseen >= kFewestThatBlind &&
           static_cast<double>(cpu.unseen) >= kShareThatBlinds * expected;
  });
}

std::optional<std::string> blindness(const AlertRule& rule, const Window& window) {
  if (window.kernel_hidden) {
    return "the kernel hides its addresses; set kernel.kptr_restrict to 1 and give kheatd "
           "CAP_SYSLOG";
  }
  if (rule.measure == kCpuTime && is_starved(window)) {
    return "the cycles counter is not running; if that lasts, kheatd changes to cpu-clock";
  }
  if (rule.above.unit == Threshold::Unit::cycles && window.event != SamplingEvent::cycles) {
    return "cycles are not counted, since no PMU is in use; give the threshold in percent";
  }
  return std::nullopt;
}

}  // namespace

void RuleTracker::learn(const Window& window,
                        const std::function<bool(const AlertSubject&)>& was_firing) {
  const std::optional<WindowRows> measured = source_.rows_of(window);
  if (window.kernel_hidden || !measured || measured->covered <= 0ns) return;
  const RuleCosts costs = reader_.read(*measured);
  for (const auto& entry : costs) track_of(entry.first);
  add_learnt(measured->covered);
  for (auto& [subject, track] : tracks_) {
    Weight sum;
    if (const auto found = costs.find(subject); found != costs.end()) {
      if (was_firing(subject)) continue;
      for (const auto& entry : found->second) sum += entry.second;
    }
    track.usual += ratio(measured->covered, learnt_.of(subject)) *
                   (cost(sum, measured->covered) - track.usual);
  }
  if (lacks_owners(window)) learnt_.with_owners = {};
}

void RuleTracker::resume_firing(const Transition& fired) {
  Track& track = tracks_[fired.subject];
  track.usual = fired.usual_cores;
  track.peak = fired.peak_cores;
  if (fired.usual_unknown) track.probation = Slice{};
  if (!std::exchange(track.firing, true)) ++firing_;
}

std::vector<Transition> RuleTracker::observe(const Window& window) {
  std::vector<Transition> out;
  const WallTime before = last_end_.value_or(window.start);
  last_end_ = window.end;
  if (const auto reason = blindness(rule_, window)) {
    go_blind(window.start, window.end, *reason, out);
    return out;
  }
  const std::optional<WindowRows> measured = source_.rows_of(window);
  if (window.end > trace_asked_) trace_asked_ = {};
  if (!measured) {
    if (window.end <= trace_asked_) return out;
    // The gap grows until the measure is on again.
    last_end_ = before;
    if (window.end - before > kLongestUnnoticedGap) {
      go_blind(before, window.end, fmt::format("{}s are not traced", rule_.measure.noun), out);
    }
    return out;
  }
  // A rolled-up window with a hole in it still has a true mean.
  const Nanos missing = window.end - before - measured->covered;
  if (missing > std::max(kLongestUnnoticedGap, measured->covered)) {
    go_blind(before, window.end, fmt::format("there is no data for {}", format_duration(missing)),
             out);
  }
  if (measured->covered <= 0ns) return out;

  record(window, *measured);
  if (span_covered_ + kSpanSlack < rule_.span) return out;
  has_judged_ = true;
  if (std::exchange(blind_, false)) out.push_back({Transition::Kind::sighted, window.end});
  for (auto& [subject, track] : tracks_) {
    track.firing ? judge_firing(subject, track, out) : judge_quiet(subject, track, out);
  }
  return out;
}

std::vector<Transition> RuleTracker::stall(WallTime now) {
  std::vector<Transition> out;
  go_blind(std::min(last_end_.value_or(now), now), now, "no samples are being collected", out);
  return out;
}

void RuleTracker::go_blind(WallTime began, WallTime now, std::string reason,
                           std::vector<Transition>& out) {
  forget_span();
  if (std::exchange(blind_, true)) return;
  out.push_back({.kind = Transition::Kind::blinded,
                 .time = now,
                 .began = began,
                 .reason = std::move(reason)});
}

void RuleTracker::forget_span() {
  span_.clear();
  span_covered_ = {};
  for (auto& entry : tracks_) entry.second.by_cpu.clear();
}

void RuleTracker::meet(std::optional<TimeRange>& bound) {
  if (last_end_) bound = {bound ? bound->from : *last_end_, *last_end_};
}

// At kMostSubjects, one subject is evicted: if possible one that is not firing, and then the one
// with the least recent cost and the least usual cost.
RuleTracker::Track& RuleTracker::track_of(const AlertSubject& subject) {
  if (const auto found = tracks_.find(subject); found != tracks_.end()) return found->second;
  if (tracks_.size() >= kMostSubjects) {
    const auto worth = [](const auto& entry) {
      const Track& track = entry.second;
      std::int64_t recent = 0;
      for (const auto& series : track.by_cpu) recent += series.second.sum.value;
      return std::tuple(track.firing, recent, track.usual);
    };
    const auto least =
        std::min_element(tracks_.begin(), tracks_.end(),
                         [&](const auto& a, const auto& b) { return worth(a) < worth(b); });
    if (!least->second.by_cpu.empty() || least->second.usual > kLeastFloor.value) {
      meet(bounds_.most_subjects);
    }
    tracks_.erase(least);
    ++turned_away_;
  }
  return tracks_[subject];
}

void RuleTracker::record(const Window& window, const WindowRows& measured) {
  cpus_ = std::max<std::size_t>(host_cpus(window), 1);
  frequency_ = std::max(window.frequency, 1U);
  below_full_rate_ = measured.is_below_full_rate();
  const Slice slice{{window.start, window.end}, measured.covered};
  span_.push_back(slice);
  span_covered_ += slice.covered;
  for (const auto& [subject, by_cpu] : reader_.read(measured)) {
    Track& track = track_of(subject);
    for (const auto& [cpu, weight] : by_cpu) {
      Series& series = track.by_cpu[cpu];
      series.slices.push_back({slice.range, slice.covered, weight});
      series.sum += weight;
    }
  }
  for (const Event& event : window.events) {
    if (event.kind != EventKind::load || rule_.key() != SubjectKey::module) continue;
    const AlertSubject loaded(event.image_kind, event.name);
    if (lacks_history(loaded) && rule_.watches(loaded)) track_of(loaded).newly_loaded = true;
  }
  while (span_.size() > 1 && span_covered_ - span_.front().covered + kSpanSlack >= rule_.span) {
    retire(span_.front());
    span_covered_ -= span_.front().covered;
    span_.pop_front();
  }
}

// A window is learnt only as it leaves the span, so a rise never raises its own threshold.
void RuleTracker::retire(const Slice& oldest) {
  add_learnt(oldest.covered);
  for (auto at = tracks_.begin(); at != tracks_.end();) {
    Track& track = at->second;
    Weight retired;
    for (auto& [cpu, series] : track.by_cpu) {
      if (series.slices.front().range != oldest.range) continue;
      const Weight gone = series.slices.front().weight;
      series.slices.pop_front();
      series.sum = {series.sum.samples - gone.samples, series.sum.value - gone.value,
                    series.sum.cycles - gone.cycles};
      retired += gone;
    }
    std::erase_if(track.by_cpu, [](const auto& entry) { return entry.second.slices.empty(); });
    if (!track.firing && oldest.range.to > track.resolved) {
      double cores = cost(retired, oldest.covered);
      // With little history, one blip would otherwise become the usual cost.
      if (rule_.floor) cores = std::min(cores, threshold_of(track));
      track.usual += ratio(oldest.covered, learnt_.of(at->first)) * (cores - track.usual);
    }
    const bool forgotten = track.by_cpu.empty() && !track.firing && track.usual < 1e-5 &&
                           !(track.newly_loaded && lacks_history(at->first)) &&
                           oldest.range.to - track.resolved > kHour;
    at = forgotten ? tracks_.erase(at) : std::next(at);
  }
}

void RuleTracker::add_learnt(Nanos covered) {
  for (Nanos* learnt : {&learnt_.all, &learnt_.with_owners}) {
    *learnt = std::min(*learnt + covered, std::max(kMemory, covered));
  }
}

bool RuleTracker::lacks_history(const AlertSubject& subject) const {
  return rule_.above.unit == Threshold::Unit::usual && learnt_.of(subject) < 5 * kSecond;
}

double RuleTracker::amount(const Weight& weight) const {
  return rule_.above.unit == Threshold::Unit::cycles ? static_cast<double>(weight.cycles)
                                                     : rule_.measure.amount(weight.value);
}

double RuleTracker::cost(const Weight& weight, Nanos covered) const {
  return per_second(rule_.measure.amount(weight.value), covered);
}

double RuleTracker::threshold_of(const Track& track) const {
  const auto absolute = [this](const Threshold& threshold) {
    return threshold.value *
           (threshold.unit == Threshold::Unit::host ? static_cast<double>(cpus_) : 1);
  };
  if (rule_.above.unit != Threshold::Unit::usual) return absolute(rule_.above);
  return std::max(rule_.above.value * track.usual, absolute(rule_.floor.value_or(kLeastFloor)));
}

// The CUSUM test's decision threshold. A load that stays at the rule's threshold falls 40 samples
// short of the 80% mark by chance about once in e^16 tries, whatever that threshold is. A load that
// truly wanders fires again and again, so from its third alert on, each needs twice the sum of the
// one before to resolve. A traced measure has no sampling noise to allow for.
double RuleTracker::savings_needed(const Track& track) const {
  constexpr double kTypicalClock = 3e9;
  const double sample =
      (rule_.above.unit == Threshold::Unit::cycles ? kTypicalClock : 1) / frequency_;
  const double noise = rule_.measure == kCpuTime ? 40 * sample : 0;
  const int doublings = std::clamp(static_cast<int>(track.repeats) - 1, 0, 7);
  return std::ldexp(std::max(noise, 1.5 * threshold_of(track)), doublings);
}

std::optional<WallTime> RuleTracker::breach_start(const Series& series, double threshold) const {
  if (per_second(amount(series.sum), span_covered_) <= threshold) return std::nullopt;
  std::optional<WallTime> began;
  Nanos above{};
  for (const Slice& slice : series.slices) {
    if (per_second(amount(slice.weight), slice.covered) <= threshold) continue;
    began = began.value_or(slice.range.from);
    above += slice.covered;
  }
  // A blip of one second can touch two windows, which would be most of a 3 s span.
  const Nanos least = std::min(rule_.span, 3 * kSecond) - kSecond / 2;
  return above * 2 > span_covered_ + kSpanSlack && above > least ? began : std::nullopt;
}

// Whether to wait for the full rate: the breach is within three standard deviations.
bool RuleTracker::may_be_noise(const Series& series, double threshold) const {
  if (!rate_follows_ || !below_full_rate_ || watches_withheld_time(rule_)) return false;
  const double error = 3 / std::sqrt(std::max(static_cast<double>(series.sum.samples), 1.0));
  return per_second(amount(series.sum), span_covered_) * (1 - error) <= threshold;
}

RateLevel RuleTracker::level_for(const Track& track, const Series& series) const {
  // One window is noisier than the span, so it must come further. One sample shows nothing.
  constexpr double kNearShareOfWindow = 0.6;
  constexpr Nanos kConfirmed = 2 * kSecond;
  const double threshold = threshold_of(track);
  const double usual =
      rule_.above.unit == Threshold::Unit::cycles ? 0 : std::min(track.usual, threshold);
  const auto passes = [&](const Weight& weight, Nanos covered, double share) {
    return per_second(amount(weight), covered) > std::lerp(usual, threshold, share);
  };
  const Slice& newest = series.slices.back();
  const bool is_current = newest.range == span_.back().range;

  if (is_current && passes(newest.weight, newest.covered, 1)) {
    Nanos above = kSpanSlack;
    for (const Slice& slice : series.slices) {
      if (passes(slice.weight, slice.covered, 1)) above += slice.covered;
    }
    // Both tests of breach_start(), as they will stand if this window's cost goes on.
    const double coming = amount(newest.weight) * ratio(kFollowStep, newest.covered);
    if (above >= std::min(kConfirmed, rule_.span) && above + kFollowStep > rule_.span / 2 &&
        per_second(amount(series.sum) + coming, rule_.span) > threshold) {
      return RateLevel::evidence;
    }
  }
  const bool is_near = passes(series.sum, span_covered_, series.sum.samples > 2 ? kNearShare : 1) ||
                       (is_current && newest.weight.samples > 1 &&
                        passes(newest.weight, newest.covered, kNearShareOfWindow));
  return is_near ? RateLevel::full : RateLevel::calm;
}

RateNeed RuleTracker::rate_need() const {
  RateNeed need;
  for (const auto& [subject, track] : tracks_) {
    RateLevel level = RateLevel::calm;
    if (track.firing) {
      const bool is_new = last_end_ && *last_end_ - track.fired + kSpanSlack < kFollowStep;
      level = is_new ? RateLevel::evidence : RateLevel::full;
    } else if (can_fire(subject, track)) {
      for (const auto& entry : track.by_cpu) {
        level = std::max(level, level_for(track, entry.second));
      }
    }
    // Evidence of another measure comes from its own trace.
    if (rule_.measure != kCpuTime) level = std::min(level, RateLevel::full);
    if (level <= need.level) continue;
    need = {level, track.firing
                       ? fmt::format("rule {} is firing for {}", rule_.name, describe(subject))
                       : fmt::format("{} is near the threshold of rule {}", describe(subject),
                                     rule_.name)};
  }
  return need;
}

// Without a floor, a subject that was there before any history would be above its usual zero.
bool RuleTracker::can_fire(const AlertSubject& subject, const Track& track) const {
  return rule_.floor || track.newly_loaded || !lacks_history(subject);
}

void RuleTracker::judge_quiet(const AlertSubject& subject, Track& track,
                              std::vector<Transition>& out) {
  const bool was_there_first = lacks_history(subject) && !track.newly_loaded;
  if (!can_fire(subject, track)) return;
  std::optional<Transition> fired = hottest_breach(subject, track);
  if (!fired) return;
  if (firing_ >= kMostFiring) {
    meet(bounds_.most_firing);
    ++turned_away_;
    return;
  }
  ++firing_;
  track.firing = true;
  track.peak = fired->cores;
  track.savings = 0;
  track.fired = track.followed = *last_end_;
  track.repeats = *last_end_ - track.resolved < kHour ? track.repeats + 1 : 0;
  // The first window may be too short to show a load.
  fired->usual_unknown = was_there_first && fired->began <= span_.front().range.from + kSecond;
  if (fired->usual_unknown) track.probation = Slice{};
  out.push_back(std::move(*fired));
}

std::optional<Transition> RuleTracker::hottest_breach(const AlertSubject& subject,
                                                      const Track& track) const {
  const double threshold = threshold_of(track);
  std::optional<Transition> hottest;
  for (const auto& [cpu, series] : track.by_cpu) {
    const std::optional<WallTime> began = breach_start(series, threshold);
    if (!began || may_be_noise(series, threshold)) continue;
    Weight since;
    Nanos covered{};
    for (const Slice& slice : series.slices) {
      if (slice.range.from >= *began) since += slice.weight;
    }
    for (const Slice& slice : span_) covered += slice.range.from >= *began ? slice.covered : 0ns;
    const double cores = cost(since, covered);
    if (hottest && hottest->cores >= cores) continue;
    hottest = {.time = *last_end_,
               .began = std::max(*began, track.resolved),
               .subject = subject,
               .cores = cores,
               .peak_cores = cores,
               .usual_cores = track.usual,
               .cycles_per_second = per_second(static_cast<double>(since.cycles), covered),
               .threshold = threshold,
               .cpu = cpu};
  }
  return hottest;
}

void RuleTracker::judge_firing(const AlertSubject& subject, Track& track,
                               std::vector<Transition>& out) {
  Weight sum;
  Weight newest;
  for (const auto& [cpu, series] : track.by_cpu) {
    if (amount(series.sum) <= amount(sum)) continue;
    sum = series.sum;
    newest =
        series.slices.back().range == span_.back().range ? series.slices.back().weight : Weight{};
  }
  if (const double cores = cost(sum, span_covered_); cores > track.peak) {
    track.peak = cores;
    out.push_back({.kind = Transition::Kind::peaked, .subject = subject, .peak_cores = cores});
  }
  const double mark = kResolveShare * threshold_of(track);
  track.savings =
      std::max(0.0, track.savings + mark * to_seconds(span_.back().covered) - amount(newest));
  if (per_second(amount(newest), span_.back().covered) > mark &&
      *last_end_ - track.followed + kSpanSlack >= kFollowStep) {
    track.followed = *last_end_;
    out.push_back({Transition::Kind::lasted, *last_end_, *last_end_ - kFollowStep, subject});
  }
  if (track.probation) {
    track.probation->weight += newest;
    track.probation->covered += span_.back().covered;
  }
  if (per_second(amount(sum), span_covered_) < mark && track.savings >= savings_needed(track)) {
    out.push_back(resolve(subject, track));
  } else if (track.probation && track.probation->covered >= kProbation) {
    track.usual = cost(track.probation->weight, track.probation->covered);
    out.push_back(resolve(subject, track));
    out.back().reason = "that now counts as its usual cost";
  }
}

Transition RuleTracker::resolve(const AlertSubject& subject, Track& track) {
  --firing_;
  track.firing = false;
  track.probation.reset();
  track.resolved = *last_end_;
  return {.kind = Transition::Kind::resolved, .time = *last_end_, .subject = subject};
}

}  // namespace kheat
