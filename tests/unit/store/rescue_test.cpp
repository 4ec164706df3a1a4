#include "daemon/store/history/rescue.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <random>

#include "daemon/base/files.h"
#include "daemon/store/history/sqlite.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kPage = DatabasePages::kPageSize;

// A database with blocks that share a page, blocks of many pages, and blocks with a summary.
class DamagedDatabase : public testing::Test {
 protected:
  using Rows = std::map<std::string, std::string>;  // each block, and its summary

  void SetUp() override {
    {
      const std::unique_ptr<Store> store = open_store({.state_dir = folder_.path()}, kMidnight);
      SyntheticHost idle({.cpus = 1, .samples = 1, .functions = 20, .stacks = 20});
      SyntheticHost busy({.cpus = 2, .samples = 60, .functions = 400, .stacks = 500});
      SyntheticHost large({.cpus = 24, .samples = 99, .functions = 100, .stacks = 100});
      for (int i = 0; i < 24; ++i) {
        SyntheticHost& host = i % 12 == 5 ? large : i % 4 == 0 ? busy : idle;
        Window window = host.window(kMidnight + i * kSecond);
        // An idle second with a wait in it has no row with a thread, and is still no summary.
        if (i == 7) {
          window.rows.clear();
          window.tables.push_back({.measure = kWaits, .rows = {{{}, amounts_of(5)}}});
        }
        window.events.push_back({window.start, EventKind::load, std::to_string(i)});
        fed_.push_back(store->append(std::move(window)));
        store->flush();
      }
    }
    sound_ = read_file(path_).value();
    rows_ = rows_in(path_);
    ASSERT_TRUE(std::any_of(rows_.begin(), rows_.end(),
                            [](const auto& row) { return row.second.size() > kPage / 2; }));
  }

  static Rows rows_in(const std::string& path) {
    Rows rows;
    sqlite::Connection connection(path, "mode=rw");
    sqlite::Statement select = connection.prepare("SELECT data, summary FROM blocks");
    while (select.step()) rows.emplace(select.bytes(0), select.bytes(1));
    return rows;
  }

  static Rows rescued_from(const std::string& path) {
    Rows rows;
    Rescue rescue(path);
    for (auto some = rescue.next(10'000); !some.empty(); some = rescue.next(10'000)) {
      for (const PackedBlockPtr& block : some) {
        EXPECT_TRUE(rows.emplace(block->data, block->summary).second);
      }
    }
    return rows;
  }

  // Nothing may come out that did not go in, and nothing may be lost that lies wholly on other
  // pages. A block counts as lying on a page that has any 16 of its bytes.
  void expect_only_these_pages_to_cost(const std::string& content) {
    write_whole_file(copy_.file("damaged"), content);
    const Rows found = rescued_from(copy_.file("damaged"));
    for (const auto& [data, summary] : found) {
      ASSERT_TRUE(rows_.contains(data));
      EXPECT_TRUE(summary.empty() || summary == rows_.at(data));
    }
    std::string hit;
    for (std::size_t at = 0; at < sound_.size(); at += kPage) {
      if (at >= content.size() || content.compare(at, kPage, sound_, at, kPage) != 0) {
        hit += sound_.substr(at, kPage);
      }
    }
    for (const auto& [data, summary] : rows_) {
      if (found.contains(data)) continue;
      bool touched = hit.find(data.substr(data.size() - 8)) != std::string::npos;
      for (std::size_t at = 0; !touched && at + 16 <= data.size(); at += 8) {
        touched = hit.find(data.substr(at, 16)) != std::string::npos;
      }
      EXPECT_TRUE(touched) << "a sound block of " << data.size() << " bytes is lost";
    }
  }

  std::unique_ptr<Store> open_without_page(std::size_t number) {
    write_whole_file(path_, std::string(sound_).replace((number - 1) * kPage, kPage, kPage, '\0'));
    return open();
  }
  std::unique_ptr<Store> open() const {
    auto store = open_store({.state_dir = folder_.path()}, kMidnight + kMinute);
    store->flush();
    return store;
  }

  ScratchFolder folder_, copy_;
  std::string path_ = folder_.file("history.db");
  std::vector<WindowPtr> fed_;
  std::string sound_;
  Rows rows_;
};

TEST_F(DamagedDatabase, WithoutItsThirdPageLosesNothingAndIsAProblemUntilTheFileIsGone) {
  std::unique_ptr<Store> store = open_without_page(3);
  EXPECT_EQ(totals_of(scanned(*store)), totals_of(fed_));
  EXPECT_THAT(gaps_in(*store), testing::IsEmpty());
  EXPECT_THAT(health_of(*store).problems, ElementsAre(HasSubstr("24 sound blocks")));
  store.reset();
  EXPECT_TRUE(std::ranges::includes(rows_in(path_), rows_));
  store = open();
  EXPECT_THAT(health_of(*store).problems, ElementsAre(HasSubstr("history.db.damaged-")));
  for (const std::string& name : list_directory(folder_.path())) {
    if (name.starts_with("history.db.damaged-")) unlink(folder_.file(name).c_str());
  }
  store->flush();
  EXPECT_THAT(health_of(*store).problems, testing::IsEmpty());
}

TEST_F(DamagedDatabase, WithoutAnyOnePageLosesOnlyTheBlocksOnIt) {
  for (std::size_t at = 0; at < sound_.size(); at += kPage) {
    SCOPED_TRACE(at / kPage + 1);
    expect_only_these_pages_to_cost(std::string(sound_).replace(at, kPage, kPage, '\0'));
  }
}

TEST_F(DamagedDatabase, WithAnyOtherDamageGivesBackOnlyWhatWasWritten) {
  std::mt19937 random(13);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same damage every run
  for (int run = 0; run < 100; ++run) {
    SCOPED_TRACE(run);
    std::string content = sound_;
    for (auto wounds = 1 + random() % 4; wounds > 0; --wounds) {
      const std::size_t at = random() % content.size();
      const std::size_t page = at - at % kPage;
      const auto kind = random() % 4;
      if (kind == 0) content[at] = static_cast<char>(content[at] ^ (1U << random() % 8));
      if (kind == 1) content.replace(at - at % 512, 512, 512, '\0');
      if (kind == 2) std::generate_n(&content[page], kPage, std::ref(random));
      if (kind == 3) {
        content.replace(page, kPage, sound_, random() % (sound_.size() / kPage) * kPage, kPage);
      }
    }
    if (run % 10 == 0) content.resize(random() % content.size());
    expect_only_these_pages_to_cost(content);
  }
}

TEST_F(DamagedDatabase, ThatIsOpenedWithoutAnyOnePageSaysSoIfASampleIsLost) {
  for (std::size_t number = 1; number <= sound_.size() / kPage; ++number) {
    for (const std::string& name : list_directory(folder_.path())) {
      unlink(folder_.file(name).c_str());
    }
    const std::unique_ptr<Store> store = open_without_page(number);
    scanned(*store);
    store->flush();
    const std::vector<WindowPtr> windows = scanned(*store);
    EXPECT_GE(windows.size(), fed_.size() / 2) << number;
    EXPECT_TRUE(windows.size() == fed_.size() || !health_of(*store).problems.empty()) << number;
    for (const WindowPtr& window : windows) {
      EXPECT_EQ(window->rows.size(), fed_.at((window->start - kMidnight) / kSecond)->rows.size());
    }
    for (const Event& gap : gaps_in(*store)) {
      EXPECT_THAT(scanned(*store, {gap.time, gap.time + gap.duration}), testing::IsEmpty());
    }
  }
}

TEST_F(DamagedDatabase, GivesBackWhatItsLogHoldsAndNothingThatWasDeleted) {
  sqlite::Connection connection(path_, "mode=rw");
  connection.execute(
      "PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 0;"
      "DELETE FROM blocks WHERE id % 3 = 0; UPDATE blocks SET id = id + 1000 WHERE id % 3 = 1");
  EXPECT_EQ(read_file(path_), sound_);
  EXPECT_TRUE(rescued_from(path_) == rows_in(path_));
}

TEST_F(DamagedDatabase, IsRecoveredByTheNextRunIfThisOneEndsFirst) {
  ASSERT_EQ(rename(path_.c_str(), folder_.file("history.db.damaged-1").c_str()), 0);
  ASSERT_EQ(symlink("history.db.damaged-1", folder_.file("history.rescue").c_str()), 0);
  EXPECT_EQ(totals_of(scanned(*open())), totals_of(fed_));
}

}  // namespace
}  // namespace kheat
