#include "daemon/alerts/alerter.h"

#include <pthread.h>

#include <algorithm>

#include "common/error.h"
#include "daemon/alerts/alert_file.h"
#include "daemon/alerts/alert_trial.h"
#include "daemon/alerts/rules/evidence.h"
#include "daemon/alerts/sinks/journald.h"
#include "daemon/alerts/sinks/sink_types.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

constexpr std::size_t kMostQueuedWindows = 64;
// Windows that wait stay in memory, and on a large host each takes megabytes.
constexpr std::size_t kMostQueuedRows = 50'000;
// The longest that a window waits to be judged. If none comes in this time, the rules are blind.
constexpr std::chrono::seconds kLongestRest{10};
// How long deliveries may go on at exit. One that is cut short is repeated after the next start.
constexpr Nanos kPatienceWithSinks = kSecond;
constexpr Nanos kPauseAfterFailedSave = 5 * kSecond;
// How long status reports that earlier alerts could not be read.
constexpr Nanos kFileLossShown = kHour;

v1::Alert trial_alert(WallTime now) {
  v1::Alert alert;
  alert.set_rule("test");
  alert.set_state("firing");
  alert.set_severity("info");
  alert.set_started_unix_ns(ns_of(now));
  alert.set_fired_unix_ns(ns_of(now));
  alert.set_summary("this is a test of kheat's alerts, and nothing is wrong");
  alert.set_test(true);
  return alert;
}

// Collects the sinks' outcomes, and reports them when the last sink queue releases it.
class SinkTrial {
 public:
  explicit SinkTrial(std::function<void(const v1::TestSinksAnswer&)> done)
      : done_(std::move(done)) {}
  ~SinkTrial() { done_(answer_); }

  // Each sink fills in a row of its own.
  v1::SinkOutcome& add(const std::string& sink) {
    v1::SinkOutcome& row = *answer_.add_rows();
    row.set_name(sink);
    return row;
  }

 private:
  std::function<void(const v1::TestSinksAnswer&)> done_;
  v1::TestSinksAnswer answer_;
};

}  // namespace

Alerter::Alerter(Surroundings surroundings, const AlertOptions& options)
    : surroundings_(std::move(surroundings)) {
  v1::AlertFile file;
  if (!surroundings_.state_dir.empty()) {
    std::optional<v1::AlertFile> loaded = load_alert_file(surroundings_.state_dir);
    if (loaded) file = std::move(*loaded);
    if (!loaded) file_lost_at_ = mono_now();
  }
  alert_log_ = AlertLog(file);
  reconfigure(options);
  for (const v1::AlertFile::Unsent& unsent : file.unsent()) {
    send_again(unsent);
    saved_unsent_ += unsent.SerializeAsString();
  }
  thread_ = std::thread([this] { run(); });
}

Alerter::~Alerter() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
  const MonoTime deadline = mono_now() + kPatienceWithSinks;
  for (const auto& queue : queues_) queue->stop(deadline - mono_now());
  try {
    save_again_at_ = {};
    // Newer evidence is not worth a write of its own.
    if (any_open_) saved_revision_.reset();
    save_if_changed();
  } catch (const std::bad_alloc&) {
    // The file stays as it was last saved.
    return;
  }
}

void Alerter::send_again(const v1::AlertFile::Unsent& unsent) {
  const AlertLog::Entry* entry = alert_log_.find(unsent.id());
  for (const auto& queue : queues_) {
    if (entry == nullptr || queue->sink().name != unsent.sink()) continue;
    queue->send(unsent.resolved() ? entry->with_evidence() : entry->as_raised());
  }
}

void Alerter::offer(WindowPtr window) {
  {
    const std::lock_guard lock(mutex_);
    const bool can_wait = quiet_.lasts_through(*window) && !any_open_;
    if (windows_.size() >= kMostQueuedWindows) {
      windows_.pop_front();
      ++windows_dropped_;
    }
    windows_.push_back(std::move(window));
    const bool is_light = windows_.size() * windows_.back()->rows.size() < kMostQueuedRows;
    if (can_wait && is_light && windows_.size() < kMostQueuedWindows / 2) return;
    urgent_ = true;
  }
  woken_.notify_one();
}

void Alerter::reconfigure(const AlertOptions& options) {
  std::vector<std::shared_ptr<SinkQueue>> queues;  // the old ones are destroyed after the unlock
  const std::lock_guard lock(mutex_);
  std::vector<v1::Alert> open;
  for (const AlertLog::Entry& entry : alert_log_.entries()) {
    if (is_open(entry.alert)) open.push_back(entry.with_evidence());
  }
  for (const SinkOptions& sink : options.sinks) {
    const auto old = std::find_if(queues_.begin(), queues_.end(),
                                  [&](const auto& it) { return it->sink().name == sink.name; });
    const bool unchanged = old != queues_.end() && (*old)->sink() == sink;
    queues.push_back(unchanged ? *old : std::make_shared<SinkQueue>(sink, open));
    if (old != queues_.end() && !unchanged) queues.back()->take_waiting(**old);
  }
  queues_.swap(queues);

  std::vector<AlertRule> rules = options.rules;
  std::erase_if(rules, [](const AlertRule& rule) { return !rule.enabled; });
  quiet_ = QuietDetector(rules);
  rules_ = std::make_shared<const std::vector<AlertRule>>(std::move(rules));
}

void Alerter::run() {
  pthread_setname_np(pthread_self(), "kheatd-alerts");
  std::unique_lock lock(mutex_);
  while (true) {
    woken_.wait_for(lock, kLongestRest, [this] { return stopping_ || urgent_; });
    if (stopping_) return;
    judge_next(lock);
    while (!windows_.empty() && !stopping_) judge_next(lock);
    urgent_ = false;
    any_open_ = std::any_of(alert_log_.entries().begin(), alert_log_.entries().end(),
                            [](const AlertLog::Entry& entry) { return is_open(entry.alert); });
    turned_away_ = 0;
    bounds_.clear();
    for (const RuleTracker& tracker : trackers_) {
      turned_away_ += tracker.turned_away();
      const TrackerBounds& met = tracker.bounds();
      if (met.most_firing || met.most_subjects) bounds_[tracker.rule().name] = met;
    }
  }
}

// Judges the oldest queued window. An empty queue means that none has come for too long.
void Alerter::judge_next(std::unique_lock<std::mutex>& lock) {
  WindowPtr window;
  if (!windows_.empty()) {
    window = std::move(windows_.front());
    windows_.pop_front();
  }
  const std::shared_ptr<const std::vector<AlertRule>> rules = rules_;
  lock.unlock();
  try {
    if (window && rules != rules_applied_) {
      apply_rules(*rules, window->start);
      rules_applied_ = rules;
    }
    judge(window.get());
    save_if_changed();
    window.reset();
    lock.lock();
  } catch (const std::bad_alloc&) {
    // The trackers may now disagree with the alert log, so they are rebuilt from it.
    trackers_.clear();
    rules_applied_ = nullptr;
    lock.lock();
    ++windows_dropped_;
  }
  judged_at_ = mono_now();
}

void Alerter::apply_rules(const std::vector<AlertRule>& rules, WallTime now) {
  std::vector<RuleTracker> trackers;
  for (const AlertRule& rule : rules) {
    const auto old = std::find_if(trackers_.begin(), trackers_.end(),
                                  [&](const RuleTracker& it) { return it.rule() == rule; });
    trackers.push_back(old != trackers_.end() ? std::move(*old) : new_tracker(rule, now));
  }
  trackers_ = std::move(trackers);

  std::vector<v1::Alert> closed;
  {
    const std::lock_guard lock(mutex_);
    closed = alert_log_.close_all_but(rules, now);
  }
  for (const v1::Alert& alert : closed) announce(alert);
}

RuleTracker Alerter::new_tracker(const AlertRule& rule, WallTime now) {
  RuleTracker tracker(rule);
  try {
    // The newest span is left out, since a rise that is under way is not usual yet.
    tracker = tracker_with_history(rule, surroundings_.archive, now - rule.span, alert_log_);
  } catch (const Error& error) {
    log::warning("rule {} starts without usual costs: {}", rule.name, error.what());
  }
  tracker.expect_trace_from(wall_now());
  tracker.expect_rate_to_follow();
  for (const AlertLog::Entry& entry : alert_log_.entries()) {
    const v1::Alert& alert = entry.alert;
    if (!was_raised_by(alert, rule) || !is_open(alert)) continue;
    if (alert.module().empty()) {
      tracker.resume_blind();
    } else {
      tracker.resume_firing({.subject = subject_of(alert),
                             .peak_cores = alert.peak_cores(),
                             .usual_cores = alert.usual_cores(),
                             .usual_unknown = alert.usual_unknown()});
    }
  }
  return tracker;
}

// Sinks hear of a window's changes only after all rules have judged it, so that an alert names the
// others of its incident.
void Alerter::judge(const Window* window) {
  std::vector<std::uint64_t> changed;
  std::vector<std::uint64_t> lasted;
  bool fired = false;
  for (RuleTracker& tracker : trackers_) {
    for (const Transition& step :
         window != nullptr ? tracker.observe(*window) : tracker.stall(wall_now())) {
      const std::optional<std::uint64_t> id = record(tracker.rule(), step);
      if (id) (step.kind == Transition::Kind::lasted ? lasted : changed).push_back(*id);
      fired = fired || step.kind == Transition::Kind::fired;
    }
  }
  if (window != nullptr && window->rates.varies()) pass_on_rate_need();
  if (window != nullptr && (fired || (!lasted.empty() && window->end - incidents_found_at_ >=
                                                             RuleTracker::kFollowStep))) {
    find_incidents(window->end);
  }
  for (const std::uint64_t id : changed) {
    if (const AlertLog::Entry* entry = alert_log_.find(id)) announce(entry->with_evidence());
  }

  const std::lock_guard lock(mutex_);
  for (const std::uint64_t id : lasted) {
    const AlertLog::Entry* entry = alert_log_.find(id);
    if (entry == nullptr || !is_open(entry->alert)) continue;
    for (const auto& queue : queues_) queue->update(entry->with_evidence());
  }
  if (window == nullptr || !window->catalog) return;
  for (const Image& image : window->catalog->images) {
    if (image.kind == ImageKind::builtin) builtins_.emplace(image.kind, image.name);
  }
}

std::optional<std::uint64_t> Alerter::record(const AlertRule& rule, const Transition& transition) {
  const bool fired = transition.kind == Transition::Kind::fired;
  const TimeRange range{transition.began, transition.time};
  std::optional<v1::Evidence> evidence;
  try {
    if (fired || transition.kind == Transition::Kind::lasted) {
      evidence = gather_evidence(surroundings_.archive, rule, transition.subject, range);
      if (fired) add_code_changes(surroundings_.archive, transition.subject, range, *evidence);
    }
  } catch (const Error& error) {
    log::warning("an alert on {} lacks evidence: {}", transition.subject.name, error.what());
  }
  const std::lock_guard lock(mutex_);
  return alert_log_.apply(rule, transition, evidence ? &*evidence : nullptr);
}

void Alerter::pass_on_rate_need() const {
  RateNeed highest;
  for (const RuleTracker& tracker : trackers_) {
    RateNeed need = tracker.rate_need();
    if (need.level > highest.level) highest = std::move(need);
  }
  if (highest.level != RateLevel::calm) surroundings_.raise_rate(std::move(highest));
}

void Alerter::find_incidents(WallTime now) {
  incidents_found_at_ = now;
  try {
    const AlertPairs pairs = alerts_sharing_stacks(
        surroundings_.archive, alert_log_.firing(*rules_applied_), {now - kIncidentSpan, now});
    const std::lock_guard lock(mutex_);
    alert_log_.join(pairs);
  } catch (const Error& error) {
    log::warning("alerts are not grouped into incidents: {}", error.what());
  }
}

void Alerter::announce(const v1::Alert& alert) {
  {
    const std::lock_guard lock(mutex_);
    for (const auto& queue : queues_) queue->send(alert);
  }
  log_alert(alert, surroundings_.whole_host);
}

// While the daemon runs, only a failing sink's queue is saved. A working sink is about to take its
// alerts, and would get them again after a crash.
std::vector<v1::AlertFile::Unsent> Alerter::unsent_to_keep() const {
  std::vector<v1::AlertFile::Unsent> all;
  const std::lock_guard lock(mutex_);
  for (const auto& queue : queues_) {
    if (!stopping_ && !queue->failing()) continue;
    for (v1::AlertFile::Unsent& unsent : queue->unsent()) all.push_back(std::move(unsent));
  }
  return all;
}

void Alerter::save_if_changed() {
  if (surroundings_.state_dir.empty() || mono_now() < save_again_at_) return;
  const std::vector<v1::AlertFile::Unsent> unsent = unsent_to_keep();
  std::string unsent_bytes;
  for (const v1::AlertFile::Unsent& each : unsent) unsent_bytes += each.SerializeAsString();
  if (alert_log_.revision() == saved_revision_ && unsent_bytes == saved_unsent_ && !save_trouble_) {
    return;
  }

  v1::AlertFile file = alert_log_.to_file();
  file.mutable_unsent()->Assign(unsent.begin(), unsent.end());
  std::optional<FeatureState> trouble;
  try {
    save_alert_file(surroundings_.state_dir, file);
    saved_revision_ = alert_log_.revision();
    saved_unsent_ = std::move(unsent_bytes);
  } catch (const Error& error) {
    save_again_at_ = mono_now() + kPauseAfterFailedSave;
    trouble = {"saved_alerts", false, fmt::format("{}: {}", error.what(), error.cause()),
               error.fix()};
    if (!save_trouble_) log::warning("{}", trouble->reason);
  }
  const std::lock_guard lock(mutex_);
  save_trouble_ = std::move(trouble);
}

void Alerter::test_sinks(std::function<void(const v1::TestSinksAnswer&)> done) {
  const v1::Alert alert = trial_alert(wall_now());
  const auto trial = std::make_shared<SinkTrial>(std::move(done));
  log_alert(alert, surroundings_.whole_host);
  trial->add("journal").set_delivered(true);
  const std::lock_guard lock(mutex_);
  for (const auto& queue : queues_) {
    v1::SinkOutcome& row = trial->add(queue->sink().name);
    row.set_reason(trial_note(queue->sink()));
    queue->try_out(alert, [trial, &row](const auto& failure) {
      row.set_delivered(!failure);
      if (failure) row.set_reason(failure->reason);
    });
  }
}

void Alerter::add_bounds(v1::Coverage& coverage, TimeRange range) const {
  const std::lock_guard lock(mutex_);
  add_alert_bounds(coverage, alert_log_, bounds_, range);
}

// The alerter's thread reads history and writes the alert file, so a disk that hangs holds it up.
std::optional<std::string> Alerter::stuck() const {
  const Nanos silence = mono_now() - judged_at_;
  if (silence <= surroundings_.longest_silence) return std::nullopt;
  return fmt::format("No rule has been tested for {}. Check the disk of the state directory.",
                     format_duration(silence));
}

std::vector<std::string> Alerter::untested() const {
  const WallTime now = surroundings_.archive.stamp_for(wall_now());
  const std::lock_guard lock(mutex_);
  std::vector<std::string> sentences = rules_held_back(bounds_, now);
  if (auto sentence = stuck()) sentences.push_back(std::move(*sentence));
  return sentences;
}

std::set<AlertSubject> Alerter::builtins() const {
  const std::lock_guard lock(mutex_);
  return builtins_;
}

void Alerter::report(Health& health) const {
  const WallTime now = surroundings_.archive.stamp_for(wall_now());
  const std::lock_guard lock(mutex_);
  FeatureState alerts{"alerts", !rules_->empty()};
  if (!alerts.on) alerts = {"alerts", false, "no rule is enabled", "add an [[alert]] and reload"};
  health.features.push_back(std::move(alerts));
  if (save_trouble_) {
    health.features.push_back(*save_trouble_);
    health.problems.emplace_back("Alerts cannot be saved, so a restart would lose the newest.");
  }
  if (file_lost_at_ && mono_now() - *file_lost_at_ < kFileLossShown) {
    health.problems.push_back(fmt::format(
        "The alerts from before this start are lost, since {}/alerts.pb could not be read. Check "
        "that disk.",
        surroundings_.state_dir));
  }
  if (auto problem = stuck()) health.problems.push_back(std::move(*problem));
  report_alert_bounds(alert_log_, bounds_, now, health);
  std::uint64_t firing = 0;
  for (const AlertLog::Entry& entry : alert_log_.entries()) {
    firing += entry.alert.state() == "firing" ? 1 : 0;
    if (entry.alert.state() == "blind") {
      health.problems.push_back("The " + entry.alert.summary() + ".");
    }
  }
  health.counters["alerts.rules"] = rules_->size();
  health.counters["alerts.firing"] = firing;
  health.counters["alerts.raised"] = alert_log_.last_id();
  health.counters["alerts.forgotten"] = alert_log_.forgotten();
  health.counters["alerts.windows_dropped"] = windows_dropped_;
  health.counters["alerts.modules_turned_away"] = turned_away_;
  for (const auto& queue : queues_) queue->report(health);
}

}  // namespace kheat
