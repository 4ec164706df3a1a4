#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "common/unique_fd.h"
#include "daemon/alerts/sinks/delivery.h"
#include "daemon/base/backoff.h"
#include "daemon/model/health.h"

namespace kheat {

struct SinkPace {
  Nanos first_retry = kSecond;  // doubles after each failure
  Nanos longest_retry = kMinute;
  Nanos give_up_after = kHour;
  Nanos refresh = kMinute;             // Alertmanager forgets alerts that are not repeated
  Nanos inspect_sound = 30 * kSecond;  // how often the sink's program, user and files are checked
  Nanos inspect_faulty = 2 * kSecond;
  Nanos loss_shown = kHour;  // how long a dropped alert is a problem
};

// Takes alerts to one sink, in order, on a thread of its own, so a sink that fails or hangs delays
// nothing else. Any thread; only stop() waits for the sink.
//
// A refusal such as HTTP 403 may be about the sender, or about one alert. So each alert behind a
// refused one is tried once, straight after it. If the sink takes the later alert, earlier refused
// alerts about the same rule and module are dropped, since they must not arrive after it. Other
// refused alerts go on waiting.
class SinkQueue {
 public:
  // Beyond this, the oldest waiting alert is dropped.
  static constexpr std::size_t kMostWaiting = 100;

  using Deliver = std::function<std::optional<DeliveryFailure>(
      const SinkOptions&, const std::vector<v1::Alert>&, int stop)>;
  using Inspect = std::function<std::vector<std::string>(const SinkOptions&)>;
  using Outcome = std::function<void(const std::optional<DeliveryFailure>&)>;

  // `open` are the alerts that were raised before this queue existed.
  SinkQueue(SinkOptions sink, const std::vector<v1::Alert>& open, Deliver attempt = deliver,
            SinkPace pace = {}, Inspect inspect = sink_warnings);
  // Abandons the attempt under way, and what is waiting.
  ~SinkQueue();

  const SinkOptions& sink() const { return sink_; }

  void send(const v1::Alert& alert);
  // An open alert has newer evidence. Only a sink that is sent open alerts again gets it.
  void update(const v1::Alert& alert);
  // Tries once, ahead of what is waiting, and calls `outcome` from some thread.
  void try_out(const v1::Alert& alert, Outcome outcome);

  // Takes over what another queue has not delivered, as when a reload corrects a sink's address.
  void take_waiting(SinkQueue& other);

  // Starts no further attempt, and abandons the one under way if it outlasts `patience`.
  void stop(Nanos patience);

  // Whether the last attempt failed.
  bool failing() const;
  // What is waiting, oldest first.
  std::vector<v1::AlertFile::Unsent> unsent() const;

  void report(Health& health) const;

 private:
  struct QueuedAlert {
    v1::Alert alert;
    MonoTime queued_at{};
    bool refused = false;
  };

  void run();
  std::optional<MonoTime> next_due() const;
  void inspect(std::unique_lock<std::mutex>& lock);
  std::deque<QueuedAlert>::iterator first_not_refused();
  void attempt_next(std::unique_lock<std::mutex>& lock);
  void note(const std::optional<DeliveryFailure>& failure);
  void settle(MonoTime queued_at, const std::optional<DeliveryFailure>& failure);
  std::deque<QueuedAlert>::iterator drop(const std::deque<QueuedAlert>::iterator& entry,
                                         const std::string& why);

  const SinkOptions sink_;
  const Deliver attempt_;
  const SinkPace pace_;
  const Inspect inspect_;
  const UniqueFd stop_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<QueuedAlert> waiting_;
  std::map<std::uint64_t, v1::Alert> open_;  // only for Alertmanager
  std::optional<std::pair<v1::Alert, Outcome>> trial_;
  MonoTime retry_at_{};
  MonoTime refresh_at_{};
  Backoff backoff_;
  std::string failure_;
  bool overtaking_ = false;  // the next attempt is of the first alert that has not been refused
  MonoTime inspect_at_{};
  std::vector<std::string> warnings_;
  struct Losses {
    std::uint64_t count = 0;  // restarts after `loss_shown` without a loss
    MonoTime last{};
    std::string why;
  } losses_;
  bool stopping_ = false;
  bool stopped_ = false;
  std::uint64_t delivered_ = 0, failures_ = 0, dropped_ = 0;
  std::thread thread_;
};

}  // namespace kheat
