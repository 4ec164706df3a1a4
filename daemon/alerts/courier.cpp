#include "daemon/alerts/courier.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "daemon/alerts/alert_book.h"
#include "daemon/base/log.h"

namespace kheat {

Courier::Courier(SinkOptions sink, const std::vector<v1::Alert>& open, Deliver attempt,
                 CourierPace pace)
    : sink_(std::move(sink)),
      attempt_(std::move(attempt)),
      pace_(pace),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (sink_.type == SinkOptions::Type::alertmanager) {
    for (const v1::Alert& alert : open) open_[alert.id()] = alert;
  }
  thread_ = std::thread([this] { run(); });
}

Courier::~Courier() {
  stop(0);
  if (trial_) trial_->second(DeliveryFailure{"the sink was removed"});
  if (!waiting_.empty()) {
    log::warning("sink {} has not had {} of its alerts", sink_.name, waiting_.size());
  }
}

void Courier::stop(Nanos patience) {
  if (!thread_.joinable()) return;
  {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, std::chrono::nanoseconds(patience), [this] { return stopped_; });
  }
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

bool Courier::failing() const {
  const std::lock_guard lock(mutex_);
  return !failure_.empty();
}

std::vector<v1::AlertFile::Unsent> Courier::unsent() const {
  std::vector<v1::AlertFile::Unsent> all;
  const std::lock_guard lock(mutex_);
  for (const Parcel& parcel : waiting_) {
    v1::AlertFile::Unsent& one = all.emplace_back();
    one.set_sink(sink_.name);
    one.set_id(parcel.alert.id());
    one.set_resolved(!is_open(parcel.alert));
  }
  return all;
}

void Courier::send(const v1::Alert& alert) {
  const std::lock_guard lock(mutex_);
  if (sink_.type == SinkOptions::Type::alertmanager) {
    if (open_.empty()) refresh_at_ = mono_now() + pace_.refresh;
    open_.erase(alert.id());
    if (is_open(alert)) open_[alert.id()] = alert;
  }
  if (waiting_.size() >= kMostWaiting) {
    waiting_.pop_front();
    ++dropped_;
  }
  waiting_.push_back({alert, mono_now()});
  changed_.notify_one();
}

void Courier::try_out(const v1::Alert& alert, Outcome outcome) {
  std::unique_lock lock(mutex_);
  if (trial_) {
    lock.unlock();
    outcome(DeliveryFailure{"another trial is waiting for it"});
    return;
  }
  trial_.emplace(alert, std::move(outcome));
  changed_.notify_one();
}

void Courier::take_waiting(Courier& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  waiting_.swap(other.waiting_);
  changed_.notify_one();
}

std::optional<MonoTime> Courier::next_due() const {
  if (trial_) return 0;
  if (!waiting_.empty()) return retry_at_;
  if (!open_.empty()) return std::max(retry_at_, refresh_at_);
  return std::nullopt;
}

void Courier::run() {
  pthread_setname_np(pthread_self(), "kheatd-sink");
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const std::optional<MonoTime> due = next_due();
    if (!due) {
      changed_.wait(lock);
    } else if (const Nanos left = *due - mono_now(); left > 0) {
      changed_.wait_for(lock, std::chrono::nanoseconds(left));
    } else {
      try {
        attempt_next(lock);
      } catch (const std::bad_alloc&) {
        if (!lock.owns_lock()) lock.lock();
        retry_at_ = mono_now() + pace_.first_retry;
      }
    }
  }
  stopped_ = true;
  changed_.notify_all();
}

void Courier::attempt_next(std::unique_lock<std::mutex>& lock) {
  const auto trial = std::exchange(trial_, std::nullopt);
  std::optional<Parcel> parcel;
  std::vector<v1::Alert> alerts;
  if (trial) {
    alerts = {trial->first};
  } else if (!waiting_.empty()) {
    parcel = waiting_.front();
    alerts = {parcel->alert};
  } else {
    for (const auto& entry : open_) alerts.push_back(entry.second);
  }

  lock.unlock();
  const std::optional<DeliveryFailure> failure = attempt_(sink_, alerts, stop_.get());
  lock.lock();
  if (!stopping_) note(failure);

  if (trial) {
    lock.unlock();
    trial->second(failure);
    lock.lock();
  } else if (!parcel) {
    if (!failure) refresh_at_ = mono_now() + pace_.refresh;
  } else if (!waiting_.empty() && waiting_.front().queued == parcel->queued &&
             (!failure || failure->final || mono_now() - parcel->queued > pace_.give_up_after)) {
    waiting_.pop_front();
    ++(failure ? dropped_ : delivered_);
  }
}

void Courier::note(const std::optional<DeliveryFailure>& failure) {
  if (failure) {
    if (failure_.empty()) log::warning("sink {} fails: {}", sink_.name, failure->reason);
    ++failures_;
    pause_ = std::clamp(2 * pause_, pace_.first_retry, pace_.longest_retry);
  } else {
    if (!failure_.empty()) log::info("sink {} works again", sink_.name);
    pause_ = 0;
  }
  failure_ = failure ? failure->reason : "";
  retry_at_ = mono_now() + pause_;
}

void Courier::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  Feature feature{"sink:" + sink_.name, failure_.empty()};
  if (!feature.on) {
    feature.reason = fmt::format("{} ({} waiting)", failure_, waiting_.size());
    feature.fix = "correct the sink or its receiver, then run: kheat alerts test";
    health.problems.push_back(fmt::format("Alerts do not reach the sink {}.", sink_.name));
  }
  health.features.push_back(std::move(feature));
  health.counters["sinks.delivered"] += delivered_;
  health.counters["sinks.failures"] += failures_;
  health.counters["sinks.dropped"] += dropped_;
  health.counters["sinks.waiting"] += waiting_.size();
}

}  // namespace kheat
