#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/block_index.h"
#include "tests/unit/deadline.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

class History : public testing::Test {
 protected:
  void reopen() {
    const WallTime clock = store_ ? store_->extent().value_or(TimeRange{}).to : kMidnight;
    store_.reset();
    store_ = open_store(options_, clock);
  }
  void SetUp() override { reopen(); }

  // A window that runs one function whose machine code is that blob.
  static Window mentioning(BlobId id, WallTime start) {
    CatalogBuilder builder;
    const FunctionId function = builder.function({builder.unknown_image(true), "f", 0, 9, id});
    const StackId stack = builder.stack(kNone, builder.frame(function, 1));
    return {.start = start,
            .end = start + kSecond,
            .covered = kSecond,
            .catalog = builder.finish(),
            .rows = {{{.stack = stack}, {1, 1}}}};
  }

  ScratchFolder folder_;
  StoreOptions options_{.state_dir = folder_.path()};
  SyntheticHost host_{{.cpus = 1, .samples = 5}};
  std::unique_ptr<Store> store_;
};

void expect_in_order(const std::vector<WindowPtr>& windows) {
  for (std::size_t i = 0; i < windows.size(); ++i) {
    EXPECT_LT(windows[i]->start, windows[i]->end);
    if (i > 0) {
      EXPECT_GE(windows[i]->start, windows[i - 1]->end) << i;
    }
  }
}

TEST_F(History, ACleanStopLosesNothing) {
  const std::vector<WindowPtr> fed = feed(*store_, host_, kMidnight, 70);
  reopen();
  const std::vector<WindowPtr> read = scanned(*store_);
  ASSERT_EQ(read.size(), fed.size());
  for (std::size_t i = 0; i < fed.size(); ++i) EXPECT_EQ(spelt_out(*read[i]), spelt_out(*fed[i]));
  EXPECT_EQ(store_->extent(), (TimeRange{kMidnight, kMidnight + 70 * kSecond}));
}

TEST_F(History, TheTimeBetweenRunsIsAGapAndEventsOutliveARun) {
  Window first = host_.window(kMidnight);
  first.events.push_back({kMidnight + 7ns, EventKind::load, "zfs", ImageKind::module});
  const Event load = store_->append(first)->events.at(0);
  reopen();
  feed(*store_, host_, kMidnight + kHour, 1);
  for (int run = 0; run < 2; ++run, reopen()) {
    const std::vector<Event> events = store_->events(kAllTime);
    ASSERT_EQ(events.size(), 2U);
    EXPECT_EQ(events[0], load);
    EXPECT_EQ(std::tuple(events[1].kind, events[1].time, events[1].duration),
              std::tuple(EventKind::gap, kMidnight + kSecond, kHour - kSecond));
    EXPECT_EQ(store_->events({kMidnight + kMinute, kMidnight + 2 * kMinute}).size(), 1U);
  }
}

TEST_F(History, OldWindowsGrowCoarseAndKeepEveryModulesCost) {
  std::vector<WindowPtr> fed = feed(*store_, host_, kMidnight, 40, 30 * kSecond);
  const auto go_on_at = [&](Nanos later) {
    reopen();
    fed.push_back(feed(*store_, host_, kMidnight + later, 1).at(0));
    store_->flush();
    EXPECT_EQ(totals_of(scanned(*store_)), totals_of(fed));
    expect_in_order(scanned(*store_));
    const Resolution old = store_->resolution({kMidnight, kMidnight + kMinute});
    return std::tuple(old.window, old.threads, old.pids, scanned(*store_).size());
  };
  EXPECT_EQ(go_on_at(59 * kMinute), std::tuple(kSecond, true, true, 41U));
  EXPECT_EQ(go_on_at(90 * kMinute), std::tuple(kMinute, false, true, 22U));
  go_on_at(2 * kDay);
  EXPECT_EQ(go_on_at(2 * kDay + 70 * kMinute), std::tuple(10 * kMinute, false, false, 6U));

  feed(*store_, host_, kMidnight + 8 * kDay, 2, 2 * kHour);
  store_->flush();
  EXPECT_EQ(store_->extent()->from, kMidnight + 2 * kDay);
}

TEST_F(History, AMinutesShortBlocksBecomeOneAndLoseNothing) {
  const std::vector<WindowPtr> fed = feed(*store_, host_, kMidnight + 52 * kSecond, 20);
  std::vector<PackedBlockPtr> blocks;
  for (std::size_t i = 0; i < fed.size(); i += 4) {
    blocks.push_back(std::make_shared<PackedBlock>(
        pack_windows(kTiers[0], std::span(fed).subspan(i, 4), Summary::omit)));
  }
  const std::vector<PackedBlockPtr> merged = merge_blocks(blocks);
  ASSERT_EQ(merged.size(), 2U);
  EXPECT_EQ(index_entry_of(*merged[1]).span.from, kMidnight + kMinute);
  std::size_t next = 0;
  for (const PackedBlockPtr& block : merged) {
    for (const Window& window : decode_windows(open_block(block->data))) {
      EXPECT_EQ(spelt_out(window), spelt_out(*fed.at(next++)));
    }
  }
  EXPECT_EQ(next, fed.size());
}

TEST_F(History, ASuspendLosesNothingThatWasNotYetInTheDatabase) {
  std::vector<WindowPtr> fed = feed(*store_, host_, kMidnight, 10);
  for (const WindowPtr& window : feed(*store_, host_, kMidnight + kHour, 20)) fed.push_back(window);
  reopen();
  EXPECT_EQ(totals_of(scanned(*store_)), totals_of(fed));
}

TEST_F(History, AdjacentRangesAddUpWhereverTheyAreCut) {
  std::vector<WindowPtr> fed = feed(*store_, host_, kMidnight, 30, 150 * kSecond);
  store_->flush();
  for (const Nanos cut : {Nanos{1}, 155 * kSecond, 10 * kMinute, 70 * kMinute + kSecond / 2}) {
    std::vector<WindowPtr> both = scanned(*store_, {WallTime{}, kMidnight + cut});
    for (const WindowPtr& late : scanned(*store_, {kMidnight + cut, kAllTime.to})) {
      both.push_back(late);
    }
    EXPECT_EQ(totals_of(both), totals_of(fed));
  }
}

TEST_F(History, KeepsOnlyAsLongAsItIsTold) {
  options_.keep = 30 * kSecond;
  store_->reconfigure(options_);
  feed(*store_, host_, kMidnight, 100);
  store_->flush();
  EXPECT_EQ(store_->extent()->from, kMidnight + 68 * kSecond);
}

TEST_F(History, MachineCodeIsKeptForAsLongAsItIsMentioned) {
  Window first = mentioning(1, kMidnight);
  first.blobs = {{1, "still running"}, {2, "ran once"}};
  store_->append(first);
  EXPECT_EQ(store_->blob(2), "ran once");
  for (int day = 1; day < 10; day += 2) {
    reopen();
    store_->append(mentioning(1, kMidnight + day * kDay));
    store_->append(mentioning(1, kMidnight + day * kDay + 2 * kHour));
    store_->flush();
  }
  EXPECT_EQ(store_->blob(1), "still running");
  EXPECT_EQ(store_->blob(2), std::nullopt);
}

TEST_F(History, AClockSetBackNeitherReordersNorDoublesAndIsCaughtUpWith) {
  std::vector<WindowPtr> fed = feed(*store_, host_, kMidnight, 10);
  for (const WindowPtr& window : feed(*store_, host_, kMidnight + 5 * kSecond, 3)) {
    fed.push_back(window);
  }
  EXPECT_EQ(store_->stamp_for(kMidnight + 8 * kSecond), fed.back()->end);
  reopen();
  for (const WindowPtr& window : feed(*store_, host_, kMidnight + 8 * kSecond, 100)) {
    fed.push_back(window);
  }
  expect_in_order(fed);
  EXPECT_EQ(totals_of(scanned(*store_)), totals_of(fed));
  EXPECT_EQ(fed.back()->end, kMidnight + 108 * kSecond);
  EXPECT_EQ(store_->stamp_for(kMidnight), kMidnight);
  EXPECT_EQ(store_->events(kAllTime).at(0).name, "times run ahead of the clock");
}

TEST_F(History, AWindowAcrossAStepOrASuspendKeepsItsOwnLength) {
  feed(*store_, host_, kMidnight, 1);
  Window slept = host_.window(kMidnight + kSecond);
  slept.end += kHour;
  EXPECT_EQ(store_->append(slept)->start, kMidnight + kHour + kSecond);
  Window stepped = host_.window(slept.end);
  stepped.end -= kMinute;
  const WindowPtr kept = store_->append(stepped);
  EXPECT_EQ(kept->start, slept.end);
  EXPECT_EQ(kept->covered, kSecond);
  expect_in_order(scanned(*store_));
}

TEST_F(History, AScanIsWholeThoughWhatItIsReadingExpires) {
  for (int part = 0; part < 3; ++part, store_->flush()) {
    feed(*store_, host_, kMidnight + part * 20 * kSecond, 20);
  }
  feed(*store_, host_, kMidnight + kMinute, 5, kMinute, kMinute);
  reopen();
  WallTime next = kMidnight;
  store_->scan({kMidnight, kMidnight + 6 * kMinute}, {}, [&](const WindowPtr& window) {
    for (int minute = 6; next == kMidnight && minute < 70; ++minute, store_->flush()) {
      feed(*store_, host_, kMidnight + minute * kMinute, 1, kMinute, kMinute);
    }
    EXPECT_EQ(std::exchange(next, window->end), window->start);
    return true;
  });
  EXPECT_EQ(next, kMidnight + 6 * kMinute);
  EXPECT_EQ(scanned(*store_).at(0)->end, kMidnight + kMinute);
}

TEST_F(History, ScansAndEventsAreWholeWhileWindowsMoveToDisk) {
  std::atomic<bool> done = false;
  std::thread writer([&] {
    for (int i = 0; i < 300; ++i) {
      Window window = host_.window(kMidnight + i * kSecond);
      window.events.push_back({.time = window.start, .name = std::to_string(i)});
      store_->append(std::move(window));
    }
    store_->flush();
    done = true;
  });
  const MonoTime deadline = mono_now() + 2 * kMinute;
  for (bool last = false; !last;) {
    last = done || mono_now() > deadline;
    WallTime next = kMidnight;
    for (const WindowPtr& window : scanned(*store_)) {
      EXPECT_EQ(std::exchange(next, window->end), window->start);
    }
    int count = 0;
    for (const Event& event : store_->events(kAllTime)) {
      EXPECT_EQ(event.name, std::to_string(count++));
    }
    if (last) {
      EXPECT_EQ(count, 300);
    }
  }
  writer.join();
}

TEST_F(History, WithoutADirectoryTenMinutesAreKept) {
  options_.state_dir.clear();
  reopen();
  feed(*store_, host_, kMidnight, 100, 10 * kSecond, 10 * kSecond);
  store_->flush();
  EXPECT_EQ(scanned(*store_).size(), 61U);
  EXPECT_THAT(gaps_in(*store_), testing::IsEmpty());
  EXPECT_FALSE(health_of(*store_).features.at(0).on);
}

TEST(BlockIndex, LongRangesTakeTheirInteriorFromTheCoarsestTierThatWillDo) {
  BlockIndex index;
  for (const auto& [kind, length] : {std::pair(BlockKind::seconds, 4 * kSecond),
                                     {BlockKind::minutes, kMinute},
                                     {BlockKind::ten_minutes, 10 * kMinute}}) {
    for (WallTime at = kMidnight; at < kMidnight + kHour; at += length) {
      index.add({kind, {at, at + length}, 25'000});
    }
  }
  const TimeRange range{kMidnight + 8 * kSecond, kMidnight + kHour - 4 * kSecond};
  const auto blocks_for = [&](const Needs& needs) {
    WallTime next = range.from;
    const ScanPlan plan = index.plan(range, needs);
    for (const IndexEntry& block : plan.blocks) {
      EXPECT_EQ(std::exchange(next, block.span.to), block.span.from);
    }
    EXPECT_EQ(next, range.to);
    return std::pair(plan.blocks.size(), plan.summaries);
  };
  EXPECT_EQ(blocks_for({.threads = true}), std::pair(897UL, false));
  EXPECT_EQ(blocks_for({.pids = true}), std::pair(27UL + 58, false));
  EXPECT_EQ(blocks_for({.step = 5 * kMinute}), std::pair(27UL + 58, false));
  EXPECT_EQ(blocks_for({.processes = false, .functions = false}), std::pair(27UL + 18 + 4, true));
  EXPECT_EQ(blocks_for({.processes = false, .functions = false, .tables = true}), blocks_for({}));
  EXPECT_EQ(index.plan({kMidnight, kMidnight + kMinute}, {}).blocks.size(), 15U);
}

TEST(LargeHost, ItsBlocksLeaveMemoryBeforeTheirMinuteEndsAndAreReadWhole) {
  const ScratchFolder folder;
  const auto store = open_store({.state_dir = folder.path()}, kMidnight);
  std::mt19937_64 random(1);
  std::vector<WindowPtr> fed;
  for (int second = 0; second < 24; ++second) {
    CatalogBuilder builder;
    const WallTime start = kMidnight + second * kSecond;
    Window window{.start = start, .end = start + kSecond, .covered = kSecond};
    const StackId stack = builder.stack(kNone, builder.marker("f", true));
    for (std::uint32_t tid = 1; tid <= 25'000; ++tid) {
      window.rows.push_back({{.stack = stack, .thread = builder.thread({.tid = tid})},
                             {1, static_cast<std::int64_t>(random() >> 40U), random() >> 32U}});
    }
    window.catalog = builder.finish();
    fed.push_back(store->append(std::move(window)));
  }
  // Six blocks of about 750 kB, of which two at most may still wait.
  EXPECT_TRUE(eventually([&] {
    Health health = health_of(*store);
    return health.counters["history.disk_bytes"] > 2'000'000 &&
           health.counters["history.memory_bytes"] < 2'000'000;
  }));
  EXPECT_EQ(totals_of(scanned(*store)), totals_of(fed));
}

}  // namespace
}  // namespace kheat
