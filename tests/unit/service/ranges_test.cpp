#include "daemon/service/ranges/ranges.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/service/ranges/live_ranges.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr WallTime kStart{20'000 * kDay};

// In milliseconds since the daemon's start.
using Stretches = std::vector<std::pair<std::int64_t, std::int64_t>>;

class RecordingCall : public Call {
 public:
  const Peer& peer() const override { return peer_; }
  bool cancelled() const override { return gone; }
  void send(const google::protobuf::Message&) override {}
  void send_gap(WallTime from, WallTime to) override {
    gaps.emplace_back((from - kStart) / kMillisecond, (to - kStart) / kMillisecond);
  }
  bool backed_up() const override { return slow; }
  void when_drained(std::function<void()>) override {}
  void when_finished(std::function<void()> work) override { finish = std::move(work); }
  void fail(const Error&) override {}

  bool gone = false;
  bool slow = false;
  Stretches gaps;
  std::function<void()> finish;

 private:
  Peer peer_;
};

class LiveRangesTest : public testing::Test, public Router {
 protected:
  void post(CallPtr, std::function<void()> work) override { posted_.push_back(std::move(work)); }
  void proceed(CallPtr, Lane, std::function<void()> work) override { work(); }
  void add(const std::string&, RawHandler) override {}

  void ask(std::int64_t milliseconds) {
    now_ = kStart + milliseconds * kMillisecond;
    ranges_.answer(range, 10 * kSecond, call, [this](TimeRange over, Call&) {
      answers.emplace_back((over.from - kStart) / kMillisecond, (over.to - kStart) / kMillisecond);
    });
  }

  void windows_end_at(const std::vector<std::int64_t>& milliseconds) {
    for (const std::int64_t end : milliseconds) {
      now_ = kStart + end * kMillisecond;
      ranges_.advance({std::exchange(newest_, now_), now_});
      for (const auto& work : std::exchange(posted_, {})) work();
    }
  }

  bool call_is_over() const { return call.use_count() == 1; }

  v1::Range range;
  std::shared_ptr<RecordingCall> call = std::make_shared<RecordingCall>();
  Stretches answers;
  std::vector<std::int64_t> cuts;

 private:
  void cut_after(Nanos delay) { cuts.push_back((now_ + delay - kStart) / kMillisecond); }

  WallTime now_ = kStart;
  WallTime newest_ = kStart;
  std::vector<std::function<void()>> posted_;
  LiveRanges ranges_{*this,
                     {[this] { return now_; }, [this] { cut_after(0ns); },
                      [this](Nanos delay) { cut_after(delay); }},
                     kStart};
};

TEST_F(LiveRangesTest, YoungDaemonWaitsForItsFirstSecondAndThenAnswersAtOnce) {
  ask(100);
  windows_end_at({300});
  EXPECT_THAT(answers, IsEmpty());
  windows_end_at({1000});
  ask(1200);
  EXPECT_THAT(answers, ElementsAre(Pair(-9000, 1000), Pair(-9000, 1000)));
}

TEST_F(LiveRangesTest, ForCutsAtBothEnds) {
  windows_end_at({1000});
  range.set_for_ns((2 * kSecond).count());
  ask(1400);
  windows_end_at({1400, 2000, 3000, 3400});
  EXPECT_THAT(cuts, ElementsAre(1400, 3400));
  EXPECT_THAT(answers, ElementsAre(Pair(1400, 3400)));
  EXPECT_TRUE(call_is_over());
}

TEST_F(LiveRangesTest, CommandsFirstMomentsCountWhereTheCutComesLate) {
  windows_end_at({1000});
  range.set_until_finished(true);
  ask(1060);
  windows_end_at({1100, 2000});
  call->finish();
  windows_end_at({2100});
  EXPECT_THAT(answers, ElementsAre(Pair(1000, 2100)));
}

TEST_F(LiveRangesTest, ShortCommandIsNotLostInAnOldWindowThatIsCutLate) {
  windows_end_at({1000});
  range.set_until_finished(true);
  ask(1600);
  windows_end_at({1800});
  call->finish();
  windows_end_at({1900});
  EXPECT_THAT(answers, ElementsAre(Pair(1000, 1900)));
}

TEST_F(LiveRangesTest, FinishCutsALongWaitShort) {
  windows_end_at({1000});
  range.set_for_ns(kHour.count());
  ask(1500);
  call->finish();
  windows_end_at({1600});
  EXPECT_THAT(answers, ElementsAre(Pair(1000, 1600)));
  EXPECT_TRUE(call_is_over());
}

TEST_F(LiveRangesTest, FollowerGetsDisjointStretchesWhoeverCutsWindows) {
  windows_end_at({1000});
  range.set_follow(true);
  ask(1500);
  windows_end_at({1700, 2000, 2100, 3000});
  EXPECT_THAT(answers, ElementsAre(Pair(1000, 2000), Pair(2000, 3000)));
}

TEST_F(LiveRangesTest, SlowFollowerGetsOneGapForAllThatItMissed) {
  range.set_follow(true);
  ask(0);
  windows_end_at({1000});
  call->slow = true;
  windows_end_at({2000, 3000});
  call->slow = false;
  windows_end_at({4000});
  EXPECT_THAT(answers, ElementsAre(Pair(0, 1000), Pair(3000, 4000)));
  EXPECT_THAT(call->gaps, ElementsAre(Pair(1000, 3000)));
}

TEST_F(LiveRangesTest, CancelledCallIsLetGoWithoutAnAnswerOrATimer) {
  range.set_for_ns(kDay.count());
  ask(0);
  call->gone = true;
  windows_end_at({1000});
  EXPECT_THAT(answers, IsEmpty());
  EXPECT_THAT(cuts, ElementsAre(0));
  EXPECT_TRUE(call_is_over());
}

TEST(Ranges, ContradictionsAndOverflowsAreRefused) {
  v1::Range backwards;
  backwards.set_since_unix_ns(2);
  backwards.set_until_unix_ns(1);
  EXPECT_THROW(check_range(backwards), UsageError);
  v1::Range endless;
  endless.set_for_ns(INT64_MAX);
  EXPECT_THROW(check_range(endless), UsageError);
}

TEST(Ranges, RecordingGivesAllOfItselfAndHasNoFuture) {
  const TimeRange extent{kStart, kStart + kMinute};
  v1::Range range;
  EXPECT_EQ(resolve_recorded(range, extent), extent);
  range.set_for_ns(kSecond.count());
  EXPECT_THROW(resolve_recorded(range, extent), UsageError);
  range.set_since_unix_ns(ns_of(kStart));
  EXPECT_EQ(resolve_recorded(range, extent), (TimeRange{kStart, kStart + kSecond}));
}

}  // namespace
}  // namespace kheat
