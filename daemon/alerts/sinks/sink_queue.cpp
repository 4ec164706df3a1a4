#include "daemon/alerts/sinks/sink_queue.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "daemon/alerts/alert_log.h"
#include "daemon/base/log.h"

namespace kheat {

SinkQueue::SinkQueue(SinkOptions sink, const std::vector<v1::Alert>& open, Deliver attempt,
                     SinkPace pace, Inspect inspect)
    : sink_(std::move(sink)),
      attempt_(std::move(attempt)),
      pace_(pace),
      inspect_(std::move(inspect)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (sink_.type == SinkOptions::Type::alertmanager) {
    for (const v1::Alert& alert : open) open_[alert.id()] = alert;
  }
  thread_ = std::thread([this] { run(); });
}

SinkQueue::~SinkQueue() {
  stop(0ns);
  if (trial_) trial_->second(DeliveryFailure{"the sink was removed"});
  if (!waiting_.empty()) {
    log::warning("sink {} has not had {} of its alerts", sink_.name, waiting_.size());
  }
}

void SinkQueue::stop(Nanos patience) {
  if (!thread_.joinable()) return;
  {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, patience, [this] { return stopped_; });
  }
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

bool SinkQueue::failing() const {
  const std::lock_guard lock(mutex_);
  return !failure_.empty();
}

std::vector<v1::AlertFile::Unsent> SinkQueue::unsent() const {
  std::vector<v1::AlertFile::Unsent> all;
  const std::lock_guard lock(mutex_);
  for (const QueuedAlert& entry : waiting_) {
    v1::AlertFile::Unsent& one = all.emplace_back();
    one.set_sink(sink_.name);
    one.set_id(entry.alert.id());
    one.set_resolved(!is_open(entry.alert));
  }
  return all;
}

void SinkQueue::send(const v1::Alert& alert) {
  const std::lock_guard lock(mutex_);
  if (sink_.type == SinkOptions::Type::alertmanager) {
    if (open_.empty()) refresh_at_ = mono_now() + pace_.refresh;
    open_.erase(alert.id());
    if (is_open(alert)) open_[alert.id()] = alert;
  }
  if (waiting_.size() >= kMostWaiting) {
    drop(waiting_.begin(), fmt::format("at most {} wait for a sink", kMostWaiting));
  }
  if (!waiting_.empty() && waiting_.front().refused) retry_at_ = {};
  waiting_.push_back({alert, mono_now()});
  changed_.notify_one();
}

void SinkQueue::update(const v1::Alert& alert) {
  const std::lock_guard lock(mutex_);
  if (const auto open = open_.find(alert.id()); open != open_.end()) open->second = alert;
}

void SinkQueue::try_out(const v1::Alert& alert, Outcome outcome) {
  std::unique_lock lock(mutex_);
  if (trial_) {
    lock.unlock();
    outcome(DeliveryFailure{"another trial is waiting for it"});
    return;
  }
  trial_.emplace(alert, std::move(outcome));
  changed_.notify_one();
}

void SinkQueue::take_waiting(SinkQueue& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  waiting_.swap(other.waiting_);
  for (QueuedAlert& entry : waiting_) entry.refused = false;
  changed_.notify_one();
}

std::optional<MonoTime> SinkQueue::next_due() const {
  if (trial_) return MonoTime{};
  if (!waiting_.empty()) return retry_at_;
  if (!open_.empty()) return std::max(retry_at_, refresh_at_);
  return std::nullopt;
}

void SinkQueue::run() {
  pthread_setname_np(pthread_self(), "kheatd-sink");
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const MonoTime due = std::min(next_due().value_or(inspect_at_), inspect_at_);
    const MonoTime now = mono_now();
    if (due > now) {
      changed_.wait_for(lock, due - now);
      continue;
    }
    try {
      inspect_at_ <= now ? inspect(lock) : attempt_next(lock);
    } catch (const std::bad_alloc&) {
      if (!lock.owns_lock()) lock.lock();
      inspect_at_ = retry_at_ = mono_now() + pace_.first_retry;
    }
  }
  stopped_ = true;
  changed_.notify_all();
}

void SinkQueue::inspect(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  std::vector<std::string> warnings = inspect_(sink_);
  lock.lock();
  for (const std::string& warning : warnings) {
    if (std::count(warnings_.begin(), warnings_.end(), warning) == 0) log::warning("{}", warning);
  }
  // The fault in the sink's setup is mended, so the backoff ends.
  if (warnings.empty() && !warnings_.empty()) note(std::nullopt);
  warnings_ = std::move(warnings);
  inspect_at_ = mono_now() + (warnings_.empty() ? pace_.inspect_sound : pace_.inspect_faulty);
}

std::deque<SinkQueue::QueuedAlert>::iterator SinkQueue::first_not_refused() {
  return std::find_if(waiting_.begin(), waiting_.end(),
                      [](const QueuedAlert& entry) { return !entry.refused; });
}

void SinkQueue::attempt_next(std::unique_lock<std::mutex>& lock) {
  const auto trial = std::exchange(trial_, std::nullopt);
  const bool overtakes = std::exchange(overtaking_, false) && first_not_refused() != waiting_.end();
  std::optional<QueuedAlert> entry;
  std::vector<v1::Alert> alerts;
  if (trial) {
    alerts = {trial->first};
  } else if (!waiting_.empty()) {
    entry = overtakes ? *first_not_refused() : waiting_.front();
    alerts = {entry->alert};
  } else {
    for (const auto& [id, alert] : open_) alerts.push_back(alert);
  }

  lock.unlock();
  const std::optional<DeliveryFailure> failure = attempt_(sink_, alerts, stop_.get());
  lock.lock();
  if (!stopping_) note(failure);

  if (trial) {
    lock.unlock();
    trial->second(failure);
    lock.lock();
  } else if (!entry) {
    if (!failure) refresh_at_ = mono_now() + pace_.refresh;
  } else {
    settle(entry->queued_at, failure);
  }
}

// The queued alert may have been dropped during the attempt, or taken over by another queue.
void SinkQueue::settle(MonoTime queued_at, const std::optional<DeliveryFailure>& failure) {
  const auto is_it = [queued_at](const QueuedAlert& entry) { return entry.queued_at == queued_at; };
  const auto entry = std::find_if(waiting_.begin(), waiting_.end(), is_it);
  if (entry == waiting_.end()) return;
  if (!failure) {
    const std::string rule = entry->alert.rule();
    const AlertSubject subject = subject_of(entry->alert);
    auto at = waiting_.begin();
    while (!is_it(*at)) {
      const bool superseded = at->alert.rule() == rule && subject_of(at->alert) == subject;
      at = superseded ? drop(at, "the sink refused it, and took a later one") : std::next(at);
    }
    waiting_.erase(at);
    ++delivered_;
    return;
  }
  const bool refused = failure->kind == DeliveryFailure::Kind::refused;
  const bool rejected = failure->kind == DeliveryFailure::Kind::rejected;
  entry->refused = refused;
  if (rejected) {
    drop(entry, failure->reason);
  } else if (mono_now() - queued_at > pace_.give_up_after) {
    drop(entry, fmt::format("after {}, {}", format_duration(pace_.give_up_after), failure->reason));
  }
  overtaking_ = refused && first_not_refused() != waiting_.end();
  if (overtaking_ || rejected) retry_at_ = {};
}

std::deque<SinkQueue::QueuedAlert>::iterator SinkQueue::drop(
    const std::deque<QueuedAlert>::iterator& entry, const std::string& why) {
  log::warning("sink {} will not get alert {}: {}", sink_.name, entry->alert.id(), why);
  ++dropped_;
  const MonoTime now = mono_now();
  losses_ = {now - losses_.last < pace_.loss_shown ? losses_.count + 1 : 1, now, why};
  return waiting_.erase(entry);
}

void SinkQueue::note(const std::optional<DeliveryFailure>& failure) {
  if (failure) {
    if (failure_.empty()) log::warning("sink {} fails: {}", sink_.name, failure->reason);
    ++failures_;
    backoff_.fail(mono_now(), {pace_.first_retry, pace_.longest_retry});
    // Inspects the setup at once: if a fault there is the cause, its repair is then noticed soon.
    if (failure_.empty()) inspect_at_ = {};
  } else {
    if (!failure_.empty()) log::info("sink {} works again", sink_.name);
    backoff_ = {};
  }
  failure_ = failure ? failure->reason : "";
  const Nanos asked = failure ? std::min(failure->retry_after, pace_.give_up_after) : 0ns;
  retry_at_ = mono_now() + std::max(backoff_.pause(), asked);
}

void SinkQueue::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  FeatureState feature{"sink:" + sink_.name, failure_.empty() && warnings_.empty()};
  if (!failure_.empty()) {
    feature.reason = fmt::format("{} ({} waiting)", failure_, waiting_.size());
    feature.fix = "correct the sink or its receiver, then run: kheat alerts test";
    health.problems.push_back(fmt::format("Alerts do not reach the sink {}.", sink_.name));
  } else if (!warnings_.empty()) {
    feature.reason = "it cannot work as it is configured";
  }
  health.problems.insert(health.problems.end(), warnings_.begin(), warnings_.end());
  if (const Nanos ago = mono_now() - losses_.last; losses_.count != 0 && ago < pace_.loss_shown) {
    health.problems.push_back(fmt::format(
        "Sink {} has missed {} alert{} for good, the last {} ago ({}). See: kheat alerts",
        sink_.name, losses_.count, losses_.count == 1 ? "" : "s",
        format_duration(ago / kSecond * kSecond + kSecond), losses_.why));
  }
  health.features.push_back(std::move(feature));
  health.counters["sinks.delivered"] += delivered_;
  health.counters["sinks.failures"] += failures_;
  health.counters["sinks.dropped"] += dropped_;
  health.counters["sinks.waiting"] += waiting_.size();
}

}  // namespace kheat
