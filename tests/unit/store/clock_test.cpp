#include <gmock/gmock.h>

#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

constexpr Nanos kTenYears = 3650 * kDay;

// A daemon on a machine whose clock is `error_` ahead of the true time, `now_`.
class WrongClock : public testing::Test {
 protected:
  void restart(Nanos downtime = {}) {
    store_.reset();
    now_ += downtime;
    store_ = open_store(options_, now_ + error_);
  }
  void run_for(Nanos time, Nanos window = kSecond) {
    for (const WallTime end = now_ + time; now_ < end; now_ += window) {
      Window next = host_.window(now_ + error_, window);
      next.events.push_back({next.start, EventKind::load, std::to_string(fed_.size())});
      fed_.push_back(store_->append(std::move(next)));
      if (window > kSecond) store_->flush();
    }
    store_->flush();
  }

  // Every window and every event is there once, in order, and dated between the start and now.
  void expect_all_in_the_true_past() {
    EXPECT_EQ(store_->stamp_for(now_), now_);
    const std::vector<WindowPtr> windows = scanned(*store_, {kMidnight, now_});
    EXPECT_EQ(totals_of(windows), totals_of(fed_));
    for (std::size_t i = 1; i < windows.size(); ++i) {
      EXPECT_GE(windows[i]->start, windows[i - 1]->end);
    }
    EXPECT_EQ(store_->extent(), (TimeRange{kMidnight, now_}));
    std::size_t loads = 0;
    for (const Event& event : store_->events(kAllTime)) {
      EXPECT_LE(event.time + event.duration, now_) << event.name;
      if (event.kind != EventKind::load) continue;
      EXPECT_EQ(event.name, std::to_string(loads++));
    }
    EXPECT_EQ(loads, fed_.size());
    EXPECT_THAT(health_of(*store_).problems, testing::IsEmpty());
  }
  void expect_recovery() {
    expect_all_in_the_true_past();
    run_for(3 * kMinute, kMinute);
    expect_all_in_the_true_past();
    if (options_.state_dir.empty()) return;
    restart();
    expect_all_in_the_true_past();
  }

  ScratchFolder folder_;
  StoreOptions options_{.state_dir = folder_.path()};
  SyntheticHost host_{{.cpus = 1, .samples = 5}};
  WallTime now_ = kMidnight;
  Nanos error_{};
  std::unique_ptr<Store> store_ = open_store(options_, now_);
  std::vector<WindowPtr> fed_;
};

TEST_F(WrongClock, AheadForSixSecondsCostsNothing) {
  for (const Nanos leap : {kTenYears, 30 * kDay, 8 * kHour, 5 * kMinute}) {
    run_for(10 * kSecond);
    const WallTime leapt_at = now_;
    error_ = leap;
    run_for(6 * kSecond);
    error_ = {};
    run_for(kSecond);
    run_for(2 * kSecond);
    EXPECT_EQ(scanned(*store_, {leapt_at, leapt_at + 6 * kSecond}).size(), 6U);
    expect_recovery();
  }
}

TEST_F(WrongClock, AheadCostsNothingWithoutADirectoryEither) {
  options_.state_dir.clear();
  restart();
  run_for(10 * kSecond);
  error_ = kTenYears;
  run_for(30 * kSecond);
  error_ = {};
  run_for(kSecond);
  expect_recovery();
}

TEST_F(WrongClock, AheadAcrossARestartCostsNothing) {
  run_for(10 * kSecond);
  error_ = kTenYears;
  run_for(3 * kSecond);
  restart(5 * kSecond);
  run_for(3 * kSecond);
  error_ = {};
  run_for(kSecond);
  expect_recovery();
}

TEST_F(WrongClock, AheadFromBootLeavesTheTrueDowntimeAsAGap) {
  run_for(10 * kSecond);
  error_ = 8 * kHour;
  restart(20 * kMinute);
  run_for(30 * kSecond);
  error_ = {};
  run_for(kSecond);
  expect_recovery();
  EXPECT_NEAR(to_seconds(gaps_in(*store_).at(0).duration), 20 * 60, 1);
}

TEST_F(WrongClock, CorrectedWhileNoDaemonRunsCostsNothing) {
  run_for(10 * kSecond);
  error_ = kTenYears;
  run_for(6 * kSecond);
  error_ = {};
  restart(3 * kHour);
  EXPECT_EQ(store_->extent(), (TimeRange{kMidnight, kMidnight + 16 * kSecond}));
  run_for(kSecond);
  expect_recovery();
}

TEST_F(WrongClock, AheadInTwoLeapsCostsNothing) {
  for (int leap = 0; leap < 3; ++leap) {
    error_ = leap * kTenYears / 2;
    run_for(5 * kSecond);
  }
  error_ = {};
  run_for(kSecond);
  expect_recovery();
}

TEST_F(WrongClock, YearsAheadForHoursIsUndoneOnceItHasBeenRightForAnHour) {
  run_for(10 * kMinute, kMinute);
  error_ = kTenYears;
  run_for(3 * kHour, kMinute);
  error_ = {};
  run_for(59 * kMinute, kMinute);
  EXPECT_THAT(health_of(*store_).problems, testing::ElementsAre(testing::HasSubstr("clock")));
  run_for(kMinute, kMinute);
  expect_recovery();
}

TEST_F(WrongClock, AnHourAheadExpiresNothingOfAShortHistory) {
  options_.keep = kHour;
  restart();
  run_for(30 * kMinute, kMinute);
  error_ = kHour;
  run_for(2 * kMinute, kMinute);
  error_ = {};
  run_for(kMinute, kMinute);
  expect_recovery();
}

TEST_F(WrongClock, FarBehindMovesNoHistoryAndIsAProblem) {
  run_for(10 * kSecond);
  restart(3 * kDay);
  run_for(10 * kSecond);
  const WallTime true_end = now_;
  error_ = -kTenYears;
  restart();
  run_for(2 * kHour, kMinute);
  EXPECT_EQ(scanned(*store_, {kMidnight + kDay, kAllTime.to}).at(0)->start,
            true_end - 10 * kSecond);
  EXPECT_THAT(health_of(*store_).problems, testing::ElementsAre(testing::HasSubstr("clock")));
  error_ = {};
  run_for(kSecond);
  expect_recovery();
}

}  // namespace
}  // namespace kheat
