#include <gmock/gmock.h>
#include <unistd.h>

#include "daemon/base/files.h"
#include "daemon/store/history/history_limits.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class LimitsOfHistory : public testing::Test {
 protected:
  void SetUp() override { restart(); }
  void restart() {
    store_.reset();
    store_ = open_store(options_, now_);
    store_->flush();
  }
  // The first release kept no record of its limits.
  void upgrade() {
    store_.reset();
    ASSERT_EQ(unlink(folder_.file("history.limits").c_str()), 0);
    restart();
  }
  void skip_grace_of_cap() {
    store_.reset();
    const std::string path = folder_.file("history.limits");
    write_whole_file(path, "max_size_grace 0\n" + read_file(path).value());
    restart();
  }
  void reload() {
    store_->reconfigure(options_);
    store_->flush();
  }
  void run_for(Nanos time, Nanos window = kMinute) {
    feed(*store_, *host_, now_, static_cast<int>(time / window), window, window);
    now_ += time;
    store_->flush();
  }
  void fill_half_a_megabyte() {
    host_.emplace(HostShape{.cpus = 2, .samples = 99, .functions = 400, .stacks = 500});
    while (folder_.bytes() < 2'000'000 && health().counters["history.disk_bytes"] < 500'000) {
      run_for(kMinute);
    }
  }
  WallTime oldest() const { return store_->extent()->from; }
  Health health() const { return health_of(*store_); }

  ScratchFolder folder_;
  StoreOptions options_{.state_dir = folder_.path()};
  std::optional<SyntheticHost> host_{
      HostShape{.cpus = 1, .samples = 2, .functions = 20, .stacks = 20}};
  WallTime now_ = kMidnight;
  std::unique_ptr<Store> store_;
};

TEST_F(LimitsOfHistory, AShorterKeepIsAnnouncedAndDeletesOnlyAfterADayOfRunning) {
  run_for(2 * kHour);
  options_.keep = 6 * kMinute;
  reload();
  EXPECT_THAT(health().problems,
              ElementsAre(AllOf(HasSubstr("history.keep is 6 min, so in 24 h"),
                                HasSubstr("reaches back 2 h"), HasSubstr("6mo"))));
  run_for(12 * kHour);
  now_ += 3 * kDay;
  restart();
  EXPECT_THAT(health().problems, ElementsAre(HasSubstr("in 12 h")));
  run_for(12 * kHour - kMinute);
  EXPECT_EQ(oldest(), kMidnight);
  run_for(kMinute);
  EXPECT_EQ(oldest(), now_ - 6 * kMinute);
  EXPECT_THAT(health().problems, IsEmpty());
}

TEST_F(LimitsOfHistory, UndoingTheSettingCancelsTheDeletionAndRedoingItStartsANewGrace) {
  run_for(kHour);
  options_.keep = kMinute;
  restart();
  run_for(kHour);
  EXPECT_THAT(health().problems, ElementsAre(HasSubstr("in 23 h")));
  options_.keep = StoreOptions().keep;
  reload();
  EXPECT_THAT(health().problems, IsEmpty());
  run_for(kDay);
  options_.keep = kMinute;
  reload();
  EXPECT_THAT(health().problems, ElementsAre(HasSubstr("in 24 h")));
  EXPECT_EQ(oldest(), kMidnight);
}

TEST_F(LimitsOfHistory, ALowerLimitThatWillFindNothingToDeleteIsNoProblem) {
  run_for(kHour);
  options_.keep = 3 * kDay;
  options_.max_bytes = 100'000'000;
  reload();
  EXPECT_THAT(health().problems, IsEmpty());
}

TEST_F(LimitsOfHistory, HistoryOfTheFirstReleaseGetsTheGraceToo) {
  fill_half_a_megabyte();
  const Totals before = totals_of(scanned(*store_));
  options_.keep = kMinute;
  options_.max_bytes = 300'000;
  upgrade();
  run_for(kMinute);
  restart();
  EXPECT_THAT(health().problems,
              ElementsAre(HasSubstr("history.keep"), HasSubstr("history.max_size")));
  EXPECT_EQ(totals_of(scanned(*store_, {WallTime{}, now_ - kMinute})), before);
}

TEST_F(LimitsOfHistory, AnUpgradeWithTheSameShortKeepAlarmsNobody) {
  options_.keep = kHour;
  reload();
  run_for(3 * kHour);
  upgrade();
  EXPECT_THAT(health().problems, IsEmpty());
}

TEST_F(LimitsOfHistory, ASmallerCapIsAnnouncedAndThenNamedByAnswersAndStatus) {
  fill_half_a_megabyte();
  options_.max_bytes = 200'000;
  reload();
  EXPECT_THAT(health().problems, ElementsAre(HasSubstr("history.max_size is 0.2 MB, so in 24 h")));
  EXPECT_EQ(health().counters["history.evictions"], 0U);
  host_.emplace(HostShape{.cpus = 1, .samples = 2, .functions = 20, .stacks = 20});
  run_for(kDay);
  EXPECT_LE(folder_.bytes(), options_.max_bytes);
  restart();
  EXPECT_EQ(store_->cut_short_by({kMidnight, now_}), Bound::history_size);
  EXPECT_EQ(store_->cut_short_by({now_ - 10 * kSecond, now_}), std::nullopt);
  EXPECT_THAT(health().problems, IsEmpty());
  const FeatureState shown = health().features.at(1);
  EXPECT_FALSE(shown.on);
  EXPECT_THAT(shown.reason, AllOf(HasSubstr("history.max_size"), HasSubstr("of the 7 d")));

  options_.max_bytes = StoreOptions().max_bytes;
  reload();
  EXPECT_EQ(health().features.size(), 1U);
}

TEST_F(LimitsOfHistory, ALoweredCapTakesFineWindowsFirstAndAnswersSaySo) {
  SyntheticHost host({.cpus = 2, .samples = 99, .functions = 400, .stacks = 500});
  std::vector<WindowPtr> fed;
  for (int i = 0; i < 46; ++i, now_ += 4 * kSecond) {
    fed.push_back(store_->append(host.window(now_)));
    store_->flush();
  }
  options_.max_bytes = 380'000;
  reload();
  ASSERT_GT(folder_.bytes(), 500'000U);
  const TimeRange first_minute{kMidnight, kMidnight + kMinute};
  EXPECT_EQ(store_->cut_short_by(first_minute), std::nullopt);

  skip_grace_of_cap();
  EXPECT_LE(folder_.bytes(), options_.max_bytes);
  EXPECT_EQ(totals_of(scanned(*store_)), totals_of(fed));
  EXPECT_EQ(store_->cut_short_by(first_minute), Bound::history_detail);

  feed(*store_, host, kMidnight + 4 * kMinute, 25, kMinute);
  store_->flush();
  EXPECT_LE(folder_.bytes(), options_.max_bytes);
}

TEST_F(LimitsOfHistory, EventsThatTheCapTookAreSaidToBeGone) {
  options_.max_bytes = 200'000;
  reload();
  for (std::uint64_t i = 0; i < 40; ++i, now_ += kSecond) {
    Window window = host_->window(now_);
    for (std::uint64_t n = 0; n < 1000; ++n) {
      window.events.push_back(
          {.time = now_, .name = std::to_string((i * 1000 + n) * 0x9e3779b97f4a7c15)});
    }
    store_->append(std::move(window));
    store_->flush();
  }
  restart();
  EXPECT_THAT(store_->events(kAllTime).at(0).details["reason"], HasSubstr("history.max_size"));
  EXPECT_EQ(store_->events({now_ - kSecond, now_}).size(), 1000U);
}

TEST_F(LimitsOfHistory, KeepIsNamedOnlyByRangesThatReachWhatItDeleted) {
  options_.keep = kHour;
  reload();
  run_for(30 * kMinute);
  EXPECT_EQ(store_->cut_short_by(kAllTime), std::nullopt) << "history is only young";
  run_for(kHour);
  restart();
  EXPECT_EQ(store_->cut_short_by({now_ - 2 * kHour, now_}), Bound::history_keep);
  EXPECT_EQ(store_->cut_short_by({now_ - kHour, now_}), std::nullopt);
  EXPECT_EQ(store_->cut_short_by({kMidnight - kDay, kMidnight}), std::nullopt);
  EXPECT_EQ(health().features.size(), 1U);
}

TEST_F(LimitsOfHistory, SamplesThatFoldingBlurredAreCountedForScansThatNeedTheirStacks) {
  host_.emplace(HostShape{.cpus = 64, .samples = 99, .functions = 4000, .stacks = 20'000});
  run_for(4 * kSecond, kSecond);
  host_.emplace(HostShape{.cpus = 1, .samples = 2, .functions = 20, .stacks = 20});
  const TimeRange busy{kMidnight, kMidnight + kMinute};
  EXPECT_THAT(scanned(*store_, busy).at(0)->bounds, IsEmpty());
  now_ = kMidnight + kMinute;
  run_for(62 * kMinute);
  EXPECT_GT(scanned(*store_, busy).at(0)->bounds.at(Bound::history_rows), 0U);
  EXPECT_THAT(scanned(*store_, busy, {.processes = false, .functions = false}).at(0)->bounds,
              IsEmpty());
}

TEST(FillingDisk, GetsWhatItLacksFromAPendingCapAndNoMore) {
  const Holdings held{TimeRange{kMidnight, kMidnight + kDay}, 400'000'000};
  HistoryLimits limits;
  limits.start("", held);
  EXPECT_EQ(limits.max_bytes_on_filling_disk(held.bytes, 50'000'000), 512'000'000U);
  limits.want({.max_bytes = 100'000'000}, held);
  EXPECT_EQ(limits.max_bytes_on_filling_disk(held.bytes, 0), 512'000'000U);
  EXPECT_EQ(limits.max_bytes_on_filling_disk(held.bytes, 50'000'000), 350'000'000U);
  EXPECT_EQ(limits.max_bytes_on_filling_disk(held.bytes, 900'000'000), 100'000'000U);
}

TEST(SavedLimits, CutAnywhereNeverShortenTheGrace) {
  const Holdings held{TimeRange{kMidnight, kMidnight + 5 * kDay}, 1000};
  HistoryLimits first;
  first.start("", held);
  first.want({.keep = kMinute}, held);
  const std::string text = first.text();
  for (std::size_t size = 0; size <= text.size(); ++size) {
    HistoryLimits next;
    next.want({.keep = kMinute}, held);
    next.start(text.substr(0, size), held);
    next.pass(kGrace - 1ns);
    EXPECT_EQ(next.keep(), 7 * kDay) << size;
  }
}

}  // namespace
}  // namespace kheat
