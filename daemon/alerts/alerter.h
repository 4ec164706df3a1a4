#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "daemon/alerts/alert_bounds.h"
#include "daemon/alerts/alert_log.h"
#include "daemon/alerts/options.h"
#include "daemon/alerts/rules/quiet_detector.h"
#include "daemon/alerts/sinks/sink_queue.h"
#include "daemon/model/archive.h"

namespace kheat {

// Raises the live daemon's alerts. Testing the rules reads history, and an alert is written to disk
// and sent to sinks; none of that may hold up sampling. So offer() only queues a window, and the
// alerter's own thread runs each rule's RuleTracker over it, records the transitions in the alert
// log, and hands the changed alerts to one SinkQueue for each sink. The log and the undelivered
// alerts are saved, so both survive a restart.
//
// The service in serve_alerts.cpp owns it. Any thread may call it, and only the constructor and the
// destructor wait for a disk or a sink. The queue of windows is bounded, and drops the oldest. In a
// quiet period (see QuietDetector) the thread wakes every 10 s instead of for each window.
class Alerter {
 public:
  struct Surroundings {
    const Archive& archive;
    std::string state_dir;  // empty: alerts are forgotten at exit
    bool whole_host = true;
    Nanos longest_silence = kMinute;  // after this, the thread counts as stuck
    // Called on the alerter's thread when a rule needs more samples than a calm host gives.
    std::function<void(RateNeed)> raise_rate = [](const RateNeed&) {};
  };

  Alerter(Surroundings surroundings, const AlertOptions& options);
  ~Alerter();

  void offer(WindowPtr window);

  // Rules and sinks that have not changed carry on undisturbed.
  void reconfigure(const AlertOptions& options);

  // Sends a marked trial to every sink, and calls `done` when each has taken or refused it.
  void test_sinks(std::function<void(const v1::TestSinksAnswer&)> done);

  // Returns `read(alert_log)`, called under the lock. `read` must keep no reference to the log.
  template <typename Read>
  auto read_log(Read read) const {
    const std::lock_guard lock(mutex_);
    return read(alert_log_);
  }

  // Names the limits that have hurt the alerts of a range.
  void add_bounds(v1::Coverage& coverage, TimeRange range) const;
  // One sentence for each reason why something may be hot now without an alert.
  std::vector<std::string> untested() const;
  // The built-ins that have run since the start. They are never loaded, so nothing else lists them.
  std::set<AlertSubject> builtins() const;

  void report(Health& health) const;

 private:
  void run();
  void judge_next(std::unique_lock<std::mutex>& lock);
  void apply_rules(const std::vector<AlertRule>& rules, WallTime now);
  RuleTracker new_tracker(const AlertRule& rule, WallTime now);
  void judge(const Window* window);
  std::optional<std::uint64_t> record(const AlertRule& rule, const Transition& transition);
  void pass_on_rate_need() const;
  void find_incidents(WallTime now);
  void announce(const v1::Alert& alert);
  void send_again(const v1::AlertFile::Unsent& unsent);
  std::vector<v1::AlertFile::Unsent> unsent_to_keep() const;
  void save_if_changed();
  std::optional<std::string> stuck() const;

  const Surroundings surroundings_;

  mutable std::mutex mutex_;
  std::condition_variable woken_;
  std::deque<WindowPtr> windows_;
  QuietDetector quiet_;
  bool any_open_ = false;
  bool urgent_ = false;
  std::shared_ptr<const std::vector<AlertRule>> rules_;  // those that are enabled
  AlertLog alert_log_;  // only the thread changes it, so the thread reads it without the lock
  std::vector<std::shared_ptr<SinkQueue>> queues_;
  std::optional<FeatureState> save_trouble_;
  std::optional<MonoTime> file_lost_at_;
  MonoTime judged_at_ = mono_now();
  BoundsByRule bounds_;
  std::set<AlertSubject> builtins_;
  std::uint64_t windows_dropped_ = 0;
  std::uint64_t turned_away_ = 0;
  bool stopping_ = false;

  // Only the alerter's thread uses these.
  std::shared_ptr<const std::vector<AlertRule>> rules_applied_;
  std::vector<RuleTracker> trackers_;
  WallTime incidents_found_at_{};
  std::optional<std::uint64_t> saved_revision_ = 0;
  std::string saved_unsent_;  // serialized
  MonoTime save_again_at_{};
  std::thread thread_;
};

}  // namespace kheat
