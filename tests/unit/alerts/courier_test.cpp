#include "daemon/alerts/courier.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>

namespace kheat {
namespace {

constexpr CourierPace kBrisk{
    .first_retry = kMillisecond, .longest_retry = 4 * kMillisecond, .refresh = kMillisecond};

v1::Alert numbered_alert(std::uint64_t id, const char* state = "firing") {
  v1::Alert alert;
  alert.set_id(id);
  alert.set_state(state);
  return alert;
}

// Notes the first alert of each attempt, and fails the first `failures` of them.
class FakeSink {
 public:
  explicit FakeSink(std::size_t failures = 0, bool final = false)
      : failures_(failures), final_(final) {}

  Courier::Deliver deliverer() {
    return [this](const SinkOptions&, const std::vector<v1::Alert>& alerts, int) {
      const std::lock_guard lock(mutex_);
      ids_.push_back(alerts.front().id());
      changed_.notify_one();
      return ids_.size() > failures_ ? std::nullopt
                                     : std::optional(DeliveryFailure{"down", final_});
    };
  }

  std::vector<std::uint64_t> first(std::size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ids_.size() >= count; });
    return {ids_.begin(), ids_.begin() + static_cast<std::ptrdiff_t>(count)};
  }

 private:
  const std::size_t failures_;
  const bool final_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::uint64_t> ids_;
};

TEST(Courier, RetriesUntilTheSinkIsBackAndKeepsTheOrder) {
  FakeSink sink(3);
  Courier courier({}, {}, sink.deliverer(), kBrisk);
  courier.send(numbered_alert(1));
  courier.send(numbered_alert(2));
  EXPECT_THAT(sink.first(5), testing::ElementsAre(1, 1, 1, 1, 2));
}

TEST(Courier, AlertThatIsRejectedDoesNotBlockTheNext) {
  FakeSink sink(1, true);
  Courier courier({}, {}, sink.deliverer(), kBrisk);
  courier.send(numbered_alert(1));
  courier.send(numbered_alert(2));
  EXPECT_THAT(sink.first(2), testing::ElementsAre(1, 2));
}

TEST(Courier, HungSinkCostsABoundedQueueAndDoesNotHoldUpTheEnd) {
  Courier courier({}, {}, [](const SinkOptions&, const std::vector<v1::Alert>&, int stop) {
    pollfd stopping{stop, POLLIN, 0};
    poll(&stopping, 1, -1);
    return std::optional(DeliveryFailure{"hung"});
  });
  for (std::uint64_t id = 0; id < Courier::kMostWaiting + 30; ++id) {
    courier.send(numbered_alert(id));
  }
  Health health;
  courier.report(health);
  EXPECT_EQ(health.counters["sinks.waiting"], Courier::kMostWaiting);
  EXPECT_EQ(health.counters["sinks.dropped"], 30U);
}

TEST(Courier, AlertmanagerIsRemindedOfAlertsFromBeforeARestart) {
  FakeSink sink;
  const Courier courier({.type = SinkOptions::Type::alertmanager}, {numbered_alert(9)},
                        sink.deliverer(), kBrisk);
  EXPECT_THAT(sink.first(3), testing::ElementsAre(9, 9, 9));
}

}  // namespace
}  // namespace kheat
