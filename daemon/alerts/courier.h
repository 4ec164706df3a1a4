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
#include "daemon/alerts/delivery.h"
#include "daemon/model/health.h"

namespace kheat {

struct CourierPace {
  Nanos first_retry = kSecond;  // doubles after each failure
  Nanos longest_retry = kMinute;
  Nanos give_up_after = kHour;
  Nanos refresh = kMinute;  // Alertmanager forgets alerts that are not repeated
};

// Takes alerts to one sink, in order, on a thread of its own, so a sink that fails or hangs delays
// nothing else. Any thread; only stop() waits for the sink.
class Courier {
 public:
  // Beyond this, the oldest waiting alert is dropped.
  static constexpr std::size_t kMostWaiting = 100;

  using Deliver = std::function<std::optional<DeliveryFailure>(
      const SinkOptions&, const std::vector<v1::Alert>&, int stop)>;
  using Outcome = std::function<void(const std::optional<DeliveryFailure>&)>;

  // `open` are the alerts that were raised before it existed.
  Courier(SinkOptions sink, const std::vector<v1::Alert>& open, Deliver attempt = deliver,
          CourierPace pace = {});
  // Abandons the attempt under way, and what is waiting.
  ~Courier();

  const SinkOptions& sink() const { return sink_; }

  void send(const v1::Alert& alert);
  // Tries once, ahead of what is waiting, and calls `outcome` from some thread.
  void try_out(const v1::Alert& alert, Outcome outcome);

  // Takes over what another has not delivered, as when a reload corrects a sink's address.
  void take_waiting(Courier& other);

  // Starts no further attempt, and abandons the one under way if it outlasts `patience`.
  void stop(Nanos patience);

  // Whether the last attempt failed.
  bool failing() const;
  // What is waiting, oldest first.
  std::vector<v1::AlertFile::Unsent> unsent() const;

  void report(Health& health) const;

 private:
  struct Parcel {
    v1::Alert alert;
    MonoTime queued = 0;
  };

  void run();
  std::optional<MonoTime> next_due() const;
  void attempt_next(std::unique_lock<std::mutex>& lock);
  void note(const std::optional<DeliveryFailure>& failure);

  const SinkOptions sink_;
  const Deliver attempt_;
  const CourierPace pace_;
  const UniqueFd stop_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Parcel> waiting_;
  std::map<std::uint64_t, v1::Alert> open_;  // only for Alertmanager
  std::optional<std::pair<v1::Alert, Outcome>> trial_;
  MonoTime retry_at_ = 0;
  MonoTime refresh_at_ = 0;
  Nanos pause_ = 0;
  std::string failure_;
  bool stopping_ = false;
  bool stopped_ = false;
  std::uint64_t delivered_ = 0, failures_ = 0, dropped_ = 0;
  std::thread thread_;
};

}  // namespace kheat
