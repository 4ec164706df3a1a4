#include "daemon/alerts/sinks/sink_queue.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <atomic>

#include "tests/unit/alerts/health_of.h"
#include "tests/unit/deadline.h"

namespace kheat {
namespace {

using FailureKind = DeliveryFailure::Kind;

constexpr SinkPace kBrisk{.first_retry = kMillisecond,
                          .longest_retry = 4 * kMillisecond,
                          .refresh = kMillisecond,
                          .inspect_sound = kMillisecond,
                          .inspect_faulty = kMillisecond};
// No test lasts until its first retry.
constexpr SinkPace kNoRetries{.first_retry = kHour, .longest_retry = kHour};

std::vector<std::string> no_warnings(const SinkOptions& /*sink*/) { return {}; }

v1::Alert numbered_alert(std::uint64_t id, const char* module = "zfs") {
  v1::Alert alert;
  alert.set_id(id);
  alert.set_state("firing");
  alert.set_module(module);
  return alert;
}

// Notes the first alert of each attempt.
class FakeSink {
 public:
  // Given the alert, and the number of the attempt from 1.
  using Fails = std::function<bool(std::uint64_t id, std::size_t attempt)>;

  explicit FakeSink(Fails fails = {}, DeliveryFailure failure = {"down"})
      : fails_(std::move(fails)), failure_(std::move(failure)) {}

  SinkQueue::Deliver deliverer() {
    return [this](const SinkOptions&, const std::vector<v1::Alert>& alerts, int) {
      const std::lock_guard lock(mutex_);
      ids_.push_back(alerts.front().id());
      times_.push_back(mono_now());
      const bool fails = fails_ && fails_(ids_.back(), ids_.size());
      if (!fails) taken_.push_back(ids_.back());
      changed_.notify_one();
      return fails ? std::optional(failure_) : std::nullopt;
    };
  }

  // Each gives fewer than `count` if the rest do not come in time.
  std::vector<std::uint64_t> first(std::size_t count) { return await(ids_, count); }
  std::vector<std::uint64_t> taken(std::size_t count) { return await(taken_, count); }
  std::vector<MonoTime> times(std::size_t count) { return await(times_, count); }

 private:
  template <typename List>
  List await(const List& list, std::size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatience, [&] { return list.size() >= count; });
    return {list.begin(), list.begin() + static_cast<std::ptrdiff_t>(std::min(count, list.size()))};
  }

  const Fails fails_;
  const DeliveryFailure failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::uint64_t> ids_;
  std::vector<std::uint64_t> taken_;
  std::vector<MonoTime> times_;
};

FakeSink::Fails first_attempts(std::size_t count) {
  return [count](std::uint64_t, std::size_t attempt) { return attempt <= count; };
}

bool alert_one(std::uint64_t id, std::size_t /*attempt*/) { return id == 1; }

TEST(SinkQueue, RetriesUntilTheSinkIsBackAndKeepsTheOrder) {
  FakeSink sink(first_attempts(3));
  SinkQueue queue({}, {}, sink.deliverer(), kBrisk, no_warnings);
  queue.send(numbered_alert(1));
  queue.send(numbered_alert(2));
  EXPECT_THAT(sink.first(5), testing::ElementsAre(1, 1, 1, 1, 2));
  EXPECT_TRUE(eventually([&] { return health_of(queue).problems.empty(); }));
}

TEST(SinkQueue, AlertThatIsRejectedDoesNotBlockTheNextAndIsAProblem) {
  FakeSink sink(alert_one, {"HTTP 400", FailureKind::rejected});
  SinkQueue queue({}, {}, sink.deliverer(), kNoRetries, no_warnings);
  queue.send(numbered_alert(1));
  queue.send(numbered_alert(2));
  EXPECT_THAT(sink.first(2), testing::ElementsAre(1, 2));
  EXPECT_TRUE(has_problem(queue, "missed 1 alert"));
}

TEST(SinkQueue, DroppedAlertStopsBeingAProblem) {
  FakeSink sink(alert_one, {"HTTP 400", FailureKind::rejected});
  SinkQueue queue({}, {}, sink.deliverer(), {.loss_shown = kMillisecond}, no_warnings);
  queue.send(numbered_alert(1));
  queue.send(numbered_alert(2));
  EXPECT_THAT(sink.taken(1), testing::ElementsAre(2));
  EXPECT_TRUE(eventually([&] { return health_of(queue).problems.empty(); }));
}

TEST(SinkQueue, AlertThatIsRefusedHoldsUpNoOtherAndWaitsUntilItIsSuperseded) {
  FakeSink sink(alert_one, {"HTTP 403", FailureKind::refused});
  SinkQueue queue({}, {}, sink.deliverer(), kNoRetries, no_warnings);
  queue.send(numbered_alert(1));
  queue.send(numbered_alert(2, "xfs"));
  EXPECT_THAT(sink.taken(1), testing::ElementsAre(2));
  EXPECT_EQ(queue.unsent().at(0).id(), 1U);
  queue.send(numbered_alert(3));
  EXPECT_THAT(sink.taken(2), testing::ElementsAre(2, 3));
  EXPECT_TRUE(eventually([&] { return queue.unsent().empty(); }));
  EXPECT_TRUE(has_problem(queue, "missed 1 alert"));
}

TEST(SinkQueue, SinkThatRefusesAllGetsAllInOrderOnceItIsMended) {
  std::size_t last_refusal = SIZE_MAX;
  FakeSink sink(
      [&last_refusal](std::uint64_t id, std::size_t attempt) {
        if (id == 3) last_refusal = std::min(last_refusal, attempt);
        return attempt <= last_refusal;
      },
      {"HTTP 401", FailureKind::refused});
  SinkQueue queue({}, {}, sink.deliverer(), kBrisk, no_warnings);
  for (const std::uint64_t id : {1, 2, 3}) queue.send(numbered_alert(id));
  EXPECT_THAT(sink.taken(3), testing::ElementsAre(1, 2, 3));
}

TEST(SinkQueue, WaitsAsLongAsTheSinkAsks) {
  FakeSink sink(first_attempts(1), {.reason = "HTTP 429", .retry_after = 200 * kMillisecond});
  SinkQueue queue({}, {}, sink.deliverer(), kBrisk, no_warnings);
  queue.send(numbered_alert(1));
  const std::vector<MonoTime> times = sink.times(2);
  EXPECT_GE(times.at(1) - times.at(0), 200 * kMillisecond);
}

TEST(SinkQueue, WarningIsAProblemUntilItIsMendedAndThenAlertsGoAtOnce) {
  std::atomic<bool> mended = false;
  FakeSink sink([&mended](std::uint64_t, std::size_t) { return !mended; });
  SinkPace pace = kNoRetries;
  pace.inspect_faulty = kMillisecond;
  SinkQueue queue({}, {}, sink.deliverer(), pace, [&mended](const SinkOptions&) {
    return mended ? std::vector<std::string>() : std::vector<std::string>{"No program."};
  });
  EXPECT_TRUE(eventually([&] { return has_problem(queue, "No program."); }));
  queue.send(numbered_alert(1));
  EXPECT_TRUE(eventually([&] { return queue.failing(); }));
  mended = true;
  EXPECT_THAT(sink.taken(1), testing::ElementsAre(1));
  EXPECT_THAT(health_of(queue).problems, testing::IsEmpty());
}

TEST(SinkQueue, HungSinkCostsABoundedQueueAndDoesNotHoldUpTheEnd) {
  const auto hang = [](const SinkOptions&, const std::vector<v1::Alert>&, int stop) {
    pollfd stopping{stop, POLLIN, 0};
    EXPECT_EQ(poll(&stopping, 1, std::chrono::milliseconds(kPatience).count()), 1);
    return std::optional(DeliveryFailure{"hung"});
  };
  SinkQueue queue({}, {}, hang, {}, no_warnings);
  for (std::uint64_t id = 0; id < SinkQueue::kMostWaiting + 3; ++id) {
    queue.send(numbered_alert(id));
  }
  Health health = health_of(queue);
  EXPECT_EQ(health.counters["sinks.waiting"], SinkQueue::kMostWaiting);
  EXPECT_EQ(health.counters["sinks.dropped"], 3U);
  EXPECT_TRUE(has_problem(queue, "at most 100 wait"));
}

TEST(SinkQueue, AlertmanagerIsRemindedOfAlertsFromBeforeARestart) {
  FakeSink sink;
  const SinkQueue queue({.type = SinkOptions::Type::alertmanager}, {numbered_alert(9)},
                        sink.deliverer(), kBrisk, no_warnings);
  EXPECT_THAT(sink.first(3), testing::ElementsAre(9, 9, 9));
}

}  // namespace
}  // namespace kheat
