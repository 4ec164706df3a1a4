#include <gmock/gmock.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/store/history/sqlite.h"
#include "daemon/store/history/write_ahead_log.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

using testing::HasSubstr;

constexpr Nanos kPatienceWithStore = 30 * kSecond;

class HistoryFailure : public testing::Test {
 protected:
  // One block for every four seconds.
  void fill(int windows, Nanos step = kSecond) {
    const std::unique_ptr<Store> store = open_store(options_);
    for (int i = 0; i < windows; ++i) {
      fed_.push_back(store->append(host_.window(kMidnight + i * step)));
      if ((i + 1) * step % (4 * kSecond) == 0ns) store->flush();
    }
  }

  // Leaves the folder as a kill does, with 4 s in the database and 12 s more in the write-ahead
  // log.
  void fill_and_crash() {
    const ScratchFolder running;
    const std::string wal_path = running.file("history.journal");
    const std::unique_ptr<Store> store = open_store({.state_dir = running.path()});
    fed_ = feed(*store, host_, kMidnight, 4);
    store->flush();
    for (int i = 4; i < 16; ++i) {
      Window window = host_.window(kMidnight + i * kSecond);
      if (i == 5) window.events.push_back({window.start, EventKind::load, "zfs"});
      if (i == 5) window.blobs.push_back({7, "code"});
      fed_.push_back(store->append(std::move(window)));
    }
    const MonoTime deadline = mono_now() + kPatienceWithStore;
    while (WriteAheadLog(running.path(), wal_path).read().blocks.size() < 5) {
      if (mono_now() > deadline) throw Error("the write-ahead log never got its five blocks");
      usleep(1000);
    }
    for (const std::string& name : list_directory(running.path())) {
      write_whole_file(folder_.file(name), read_file(running.file(name)).value());
    }
  }

  void run_sql(const std::string& sql) { sqlite::Connection(database_, "mode=rw").execute(sql); }

  std::vector<std::string> set_aside() const {
    std::vector<std::string> names = list_directory(folder_.path());
    std::erase_if(names, [](const std::string& name) {
      return !name.starts_with("history.db.damaged-") || name.ends_with("-wal");
    });
    return names;
  }

  ScratchFolder folder_;
  std::string database_ = folder_.file("history.db");
  std::string wal_path_ = folder_.file("history.journal");
  StoreOptions options_{.state_dir = folder_.path()};
  SyntheticHost host_{{.cpus = 1, .samples = 10}};
  std::vector<WindowPtr> fed_;
};

// While it lives, no file of this process can be written past its first byte.
class UnwritableFiles {
 public:
  UnwritableFiles() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit none{1, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &none);
  }
  ~UnwritableFiles() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }
  UnwritableFiles(const UnwritableFiles&) = delete;
  UnwritableFiles& operator=(const UnwritableFiles&) = delete;

 private:
  sighandler_t handler_;
  rlimit before_{};
};

// The child says through a pipe how far the store has been flushed. Its windows are ten seconds
// apart, so kills land in merges, roll-ups and expiry as well as in the write-ahead log.
TEST_F(HistoryFailure, KillsAtRandomMomentsLoseNothingThatWasWrittenAndDoubleNothing) {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same moments every run
  constexpr Nanos kStep = 10 * kSecond;
  WallTime next = kMidnight;
  for (int run = 0; run < 30; ++run) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      const std::unique_ptr<Store> store = open_store(options_);
      for (WallTime end = next + kStep; true; end += kStep) {
        store->append(host_.window(end - kStep, kStep));
        usleep(100);
        if (end.time_since_epoch() % (5 * kStep) != 0ns) continue;
        store->flush();
        if (write(ends[1], &end, sizeof end) < 0) _exit(1);
      }
    }
    close(ends[1]);
    WallTime flushed = next;
    const auto hear = [&] {
      pollfd news{ends[0], POLLIN, 0};
      return poll(&news, 1, kPatienceWithStore / kMillisecond) == 1 &&
             read(ends[0], &flushed, sizeof flushed) > 0;
    };
    for (auto windows = run == 0 ? 0 : random() % 8; windows > 0; --windows) ASSERT_TRUE(hear());
    usleep(random() % 3000);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    while (hear()) {
    }
    close(ends[0]);

    const std::unique_ptr<Store> store = open_store(options_);
    next = kMidnight;
    for (const WindowPtr& window : scanned(*store)) {
      ASSERT_EQ(window->start, next);
      ASSERT_EQ(window->covered, window->end - window->start);
      next = window->end;
    }
    ASSERT_GE(next, flushed);
  }
  EXPECT_GT(next, kMidnight + kHour);
  EXPECT_THAT(set_aside(), testing::IsEmpty());
}

TEST_F(HistoryFailure, WhatTheWriteAheadLogHeldAtACrashIsKeptOnceHoweverOftenItIsFound) {
  fill_and_crash();
  const std::string logged = read_file(wal_path_).value();
  for (int run = 0; run < 2; ++run) {
    write_whole_file(wal_path_, logged);
    const std::unique_ptr<Store> store = open_store(options_);
    for (int pass = 0; pass < 2; ++pass, store->flush()) {
      EXPECT_EQ(totals_of(scanned(*store)), totals_of(fed_));
      EXPECT_EQ(store->events(kAllTime).size(), 1U);
      EXPECT_EQ(store->blob(7), "code");
    }
  }
  EXPECT_FALSE(path_exists(wal_path_));
}

TEST_F(HistoryFailure, TheGapAfterACrashSaysSo) {
  fill_and_crash();
  const std::unique_ptr<Store> store = open_store(options_);
  feed(*store, host_, kMidnight + kMinute, 1);
  const Event gap = gaps_in(*store).at(0);
  EXPECT_EQ(gap.time, fed_.back()->end);
  EXPECT_THAT(gap.details.at("reason"), HasSubstr("abruptly"));
}

TEST_F(HistoryFailure, ADamagedBlockOfTheWriteAheadLogCostsThatBlockAndShowsAsAGap) {
  fill_and_crash();
  std::string logged = read_file(wal_path_).value();
  for (const PackedBlockPtr& block : WriteAheadLog(folder_.path(), wal_path_).read().blocks) {
    const BlockHeader header = read_header(block->data);
    if (wall_from_ns(header.key) == kMidnight + 8 * kSecond && header.kind == BlockKind::seconds) {
      logged[logged.find(block->data) + 100] ^= 1;
    }
  }
  write_whole_file(wal_path_, logged);
  const std::unique_ptr<Store> store = open_store(options_);
  EXPECT_EQ(scanned(*store).size(), 12U);
  const Event gap = gaps_in(*store).at(0);
  EXPECT_EQ(std::pair(gap.time, gap.duration), std::pair(kMidnight + 8 * kSecond, 4 * kSecond));
}

TEST_F(HistoryFailure, AVisitorThatFailsDoesNotCostTheBlockThatItWasShown) {
  fill(8);
  const std::unique_ptr<Store> store = open_store(options_);
  const TimeRange all{kMidnight, kMidnight + 8 * kSecond};
  const auto fail = [](const WindowPtr&) -> bool { throw DamagedBlock("of something else"); };
  EXPECT_THROW(store->scan(all, {}, fail), DamagedBlock);
  int windows = 0;
  store->scan(all, {}, [&windows](const WindowPtr&) { return ++windows > 0; });
  EXPECT_EQ(windows, 8);
}

TEST_F(HistoryFailure, ARollupStandsInForADamagedMinuteOfSeconds) {
  fed_ = feed(*open_store(options_), host_, kMidnight, 1, kMinute, kMinute);
  {
    const std::unique_ptr<Store> store = open_store(options_);
    fed_.push_back(feed(*store, host_, kMidnight + kMinute, 1).at(0));
    store->flush();
  }
  run_sql(
      fmt::format("UPDATE blocks SET data = x'00' WHERE kind = 0 AND key = {}", ns_of(kMidnight)));
  const std::unique_ptr<Store> store = open_store(options_);
  EXPECT_EQ(totals_of(scanned(*store)), totals_of(fed_));
  EXPECT_EQ(store->events(kAllTime).at(0).name, "coarser history stands in");
}

TEST_F(HistoryFailure, WhileWritesFailAnswersGoOnAndAfterwardsWritingResumes) {
  std::unique_ptr<Store> store = open_store(options_);
  feed(*store, host_, kMidnight, 8);
  store->flush();
  Health during;
  std::size_t windows_during = 0;
  {
    const UnwritableFiles unwritable;
    feed(*store, host_, kMidnight + 8 * kSecond, 100);
    store->flush();
    during = health_of(*store);
    windows_during = scanned(*store).size();
  }
  EXPECT_EQ(windows_during, 108U);
  EXPECT_FALSE(during.features.at(0).on);
  EXPECT_THAT(during.features.at(0).reason, HasSubstr("cannot write"));
  store->flush();
  EXPECT_TRUE(health_of(*store).features.at(0).on);
  store.reset();
  EXPECT_EQ(scanned(*open_store(options_)).size(), 108U);
}

TEST_F(HistoryFailure, TheGapAfterAStopThatCouldNotWriteSaysWhyAndTheNextGapDoesNot) {
  std::unique_ptr<Store> store = open_store(options_);
  feed(*store, host_, kMidnight, 8);
  store->flush();
  {
    const UnwritableFiles unwritable;
    feed(*store, host_, kMidnight + 8 * kSecond, 29);
    store.reset();
  }
  feed(*open_store(options_), host_, kMidnight + kMinute, 1);
  store = open_store(options_);
  feed(*store, host_, kMidnight + 2 * kMinute, 1);
  const std::vector<Event> gaps = gaps_in(*store);
  ASSERT_EQ(gaps.size(), 2U);
  EXPECT_EQ(gaps[0].time, kMidnight + 8 * kSecond);
  EXPECT_THAT(gaps[0].details.at("reason"), HasSubstr("could not be written ("));
  EXPECT_EQ(gaps[1].details.at("reason"), "kheatd was not running");
}

TEST_F(HistoryFailure, WhatWaitedTooLongForTheDiskBecomesAGap) {
  std::unique_ptr<Store> store = open_store(options_);
  {
    const UnwritableFiles unwritable;
    feed(*store, host_, kMidnight, 15, kMinute, kMinute);
    store->flush();
  }
  store->flush();
  EXPECT_EQ(health_of(*store).counters["history.dropped_blocks"], 4U);
  feed(*store, host_, kMidnight + 15 * kMinute, 1);
  const std::vector<Event> gaps = gaps_in(*store);
  ASSERT_EQ(gaps.size(), 1U);
  EXPECT_EQ(std::pair(gaps[0].time, gaps[0].duration), std::pair(kMidnight, 4 * kMinute));
}

TEST_F(HistoryFailure, ADamagedBlockCostsThatBlockAndShowsAsAGap) {
  fill(12);
  run_sql(fmt::format("UPDATE blocks SET data = zeroblob(100) WHERE key = {}",
                      ns_of(kMidnight + 4 * kSecond)));
  for (int run = 0; run < 2; ++run) {
    const std::unique_ptr<Store> store = open_store(options_);
    EXPECT_EQ(scanned(*store).size(), 8U);
    const std::vector<Event> gaps = gaps_in(*store);
    ASSERT_EQ(gaps.size(), 1U);
    EXPECT_EQ(std::pair(gaps[0].time, gaps[0].duration),
              std::pair(kMidnight + 4 * kSecond, 4 * kSecond));
    EXPECT_EQ(health_of(*store).problems.size(), run == 0 ? 1U : 0U);
    store->flush();
  }
  EXPECT_THAT(set_aside(), testing::IsEmpty());
}

TEST_F(HistoryFailure, ADamagedRollupCostsNothingWhileItsChildrenLast) {
  fill(40, 4 * kSecond);
  const auto store = [&] {
    auto opened = open_store(options_);
    fed_.push_back(feed(*opened, host_, fed_.back()->end, 1).at(0));
    opened->flush();
    return opened;
  };
  store();
  // With so many rows claimed, a scan prefers the roll-ups.
  run_sql(
      "UPDATE blocks SET entries = 100000 WHERE kind = 0;"
      "UPDATE blocks SET data = zeroblob(100), summary = NULL WHERE kind = 1");
  const auto damaged = store();
  EXPECT_EQ(totals_of(scanned(*damaged)), totals_of(fed_));
  EXPECT_EQ(health_of(*damaged).counters["history.damaged_blocks"], 2U);
  EXPECT_THAT(gaps_in(*damaged), testing::IsEmpty());
}

TEST_F(HistoryFailure, AFileThatIsNoDatabaseIsSetAsideUnchanged) {
  const std::string rubbish(10'000, 'x');
  write_whole_file(database_, rubbish);
  fill(4);
  ASSERT_EQ(set_aside().size(), 1U);
  EXPECT_EQ(read_file(folder_.file(set_aside()[0])), rubbish);
  const std::unique_ptr<Store> store = open_store(options_);
  EXPECT_EQ(scanned(*store).size(), 4U);
  EXPECT_THAT(store->events(kAllTime),
              testing::Contains(testing::Field(&Event::name, "damaged history set aside")));
}

TEST_F(HistoryFailure, WholeBlocksAreRescuedFromADatabaseThatIsCutShort) {
  fill(14, 4 * kSecond);
  std::string content = read_file(database_).value();
  content.resize(content.size() - 8192);
  write_whole_file(database_, content);
  const std::unique_ptr<Store> store = open_store(options_);
  store->flush();
  ASSERT_EQ(set_aside().size(), 1U);
  EXPECT_EQ(read_file(folder_.file(set_aside()[0])), content);
  EXPECT_THAT(health_of(*store).features.at(0).reason, HasSubstr(set_aside()[0]));
  const std::vector<WindowPtr> rescued = scanned(*store);
  ASSERT_GE(rescued.size(), 7U);
  EXPECT_EQ(spelt_out(*rescued[6]), spelt_out(*fed_[6]));
}

TEST_F(HistoryFailure, DamageToAnyPageNeverStopsTheStoreOrInventsWindows) {
  fill(10, 4 * kSecond);
  const std::string sound = read_file(database_).value();
  for (std::size_t page = 0; page < sound.size() / 4096; ++page) {
    const ScratchFolder copy;
    write_whole_file(copy.file("history.db"),
                     std::string(sound).replace(page * 4096, 4096, 4096, 'x'));
    const std::unique_ptr<Store> store = open_store({.state_dir = copy.path()});
    for (const WindowPtr& window : scanned(*store)) {
      EXPECT_EQ(spelt_out(*window),
                spelt_out(*fed_.at((window->start - kMidnight) / (4 * kSecond))));
    }
    feed(*store, host_, kMidnight + kMinute, 4);
    store->flush();
    EXPECT_TRUE(health_of(*store).features.at(0).on) << page;
    EXPECT_EQ(health_of(*store).counters["history.unwritten_blocks"], 0U) << page;
  }
}

TEST_F(HistoryFailure, TheHistoryOfANewerReleaseIsLeftAlone) {
  fill(4);
  run_sql("PRAGMA user_version = 3");
  const std::optional<std::string> before = read_file(database_);
  {
    const std::unique_ptr<Store> store = open_store(options_);
    feed(*store, host_, kMidnight + kMinute, 5);
    store->flush();
    EXPECT_EQ(scanned(*store).size(), 5U);
    EXPECT_THAT(health_of(*store).features.at(0).reason, HasSubstr("a newer kheat wrote it"));
  }
  EXPECT_EQ(read_file(database_), before);
}

TEST_F(HistoryFailure, ADeletedDatabaseIsMadeAgain) {
  std::unique_ptr<Store> store = open_store(options_);
  feed(*store, host_, kMidnight, 4);
  store->flush();
  for (const std::string& name : list_directory(folder_.path())) unlink(folder_.file(name).c_str());
  feed(*store, host_, kMidnight + 4 * kSecond, 4);
  store.reset();
  EXPECT_EQ(scanned(*open_store(options_)).size(), 8U);
}

TEST_F(HistoryFailure, ASecondStoreOnTheSameDirectoryIsRefused) {
  const std::unique_ptr<Store> first = open_store(options_);
  EXPECT_THAT([&] { open_store(options_); }, testing::Throws<Error>(testing::Property(
                                                 &Error::cause, HasSubstr("another kheatd"))));
}

}  // namespace
}  // namespace kheat
