#include <gmock/gmock.h>

#include "daemon/store/recording/file_format.h"
#include "daemon/store/recording/writer.h"
#include "daemon/store/rollup/tiers.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

class Recording : public testing::Test {
 protected:
  // One block for each window.
  std::string record(WallTime start, int windows) {
    RecordingWriter writer(inventory_, [](BlobId) { return std::nullopt; });
    for (int i = 0; i < windows; ++i) {
      starts_.push_back(writer.ready());
      fed_.push_back(std::make_shared<const Window>(host_.window(start + i * kSecond)));
      writer.add(fed_.back(), {});
      writer.end_block();
    }
    starts_.push_back(writer.ready());
    return writer.take() + writer.ending();
  }

  std::unique_ptr<Archive> open(const std::string& content, bool salvage = false) {
    write_whole_file(path_, content);
    return open_recordings({path_}, salvage);
  }

  std::string refusal(const std::string& content, bool salvage = false) {
    try {
      open(content, salvage);
    } catch (const Error& error) {
      return error.describe();
    }
    return "";
  }

  ScratchFolder folder_;
  std::string path_ = folder_.file("a.kheat");
  SyntheticHost host_{{.cpus = 1, .samples = 2, .traces = true}};
  Inventory inventory_{100 * kMillisecond, {{"host", "db1"}}, {{ImageKind::module, "xfs"}}};
  std::vector<WindowPtr> fed_;
  std::vector<std::size_t> starts_;
};

TEST_F(Recording, WhoseClientWasKilledWhileAddingToItIsAsItWasBefore) {
  RecordingWriter writer(inventory_, [](BlobId) { return std::nullopt; });
  const auto add_second = [&](WallTime start) {
    writer.add(std::make_shared<const Window>(host_.window(start)), {});
    writer.end_block();
    return writer.take() + writer.ending();
  };
  const std::string before = add_second(kMidnight);
  const std::string piece = add_second(kMidnight + kSecond);
  const std::size_t ending = writer.ending().size();
  const std::string middle = piece.substr(ending, piece.size() - 2 * ending);
  for (const std::size_t written : {std::size_t{0}, middle.size() / 2, middle.size()}) {
    std::string part = middle.substr(0, written);
    part.resize(middle.size());
    EXPECT_EQ(scanned(*open(before + part + writer.ending())).size(), 1U);
  }
  EXPECT_THAT(refusal(before + record(kMidnight + kHour, 5)),
              testing::HasSubstr("follows its end"));
}

TEST_F(Recording, HoldsWindowsEventsCodeAndWhatWasLoaded) {
  CatalogBuilder builder;
  const FunctionId function = builder.function({builder.unknown_image(true), "f", 0, 9, 42});
  const StackId stack = builder.stack(kNone, builder.frame(function, 1));
  Window with_code{.start = kMidnight,
                   .end = kMidnight + kMinute,
                   .catalog = builder.finish(),
                   .rows = {{{stack}}}};
  fed_ = {std::make_shared<const Window>(with_code),
          std::make_shared<const Window>(host_.window(with_code.end))};
  const std::vector<Event> events{{kMidnight + 1ns, EventKind::unload, "zfs", ImageKind::module}};

  RecordingWriter writer({}, [](BlobId id) { return std::to_string(id); });
  writer.add(fed_[0], kTiers[1].resolution);
  writer.add(fed_[1], {});
  writer.add(events);
  writer.end_block();
  writer.add(inventory_);
  const auto archive = open(writer.take() + writer.ending());

  const std::vector<WindowPtr> read = scanned(*archive);
  ASSERT_EQ(read.size(), 2U);
  for (const int i : {0, 1}) EXPECT_EQ(spelt_out(*read[i]), spelt_out(*fed_[i]));
  EXPECT_EQ(archive->events(kAllTime), events);
  EXPECT_EQ(archive->blob(42), "42");
  EXPECT_EQ(archive->blob(43), std::nullopt);
  EXPECT_EQ(archive->loaded_images(), inventory_.loaded);
  EXPECT_EQ(archive->origin(), inventory_.origin);
  EXPECT_FALSE(archive->resolution(kAllTime).threads);
  EXPECT_EQ(archive->resolution({with_code.end, kAllTime.to}).window, 100 * kMillisecond);
}

TEST_F(Recording, ACutAnywhereIsRefusedAndSalvagingReadsTheBlocksBeforeIt) {
  const std::string whole = record(kMidnight, 3);
  for (std::size_t size = 1; size < whole.size(); size += size < starts_[0] ? 1 : 13) {
    EXPECT_THAT(refusal(whole.substr(0, size)), testing::HasSubstr("cut short")) << size;
    if (size < starts_[0]) continue;
    const auto blocks =
        std::upper_bound(starts_.begin(), starts_.end(), size) - starts_.begin() - 1;
    EXPECT_EQ(scanned(*open(whole.substr(0, size), true)).size(), blocks) << size;
  }
  EXPECT_THAT(refusal(whole.substr(0, starts_[2])), testing::HasSubstr("--salvage"));
}

TEST_F(Recording, AChangeAnywhereIsRefusedAndCostsOneBlockAtMostWhenSalvaged) {
  const std::string whole = record(kMidnight, 3);
  for (std::size_t at = 0; at < whole.size(); at += at < starts_[0] ? 1 : 11) {
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ 0x10);
    EXPECT_NE(refusal(changed), "") << at;
    if (at >= kRecordingMagic.size() && at < kRecordingHeaderSize) continue;
    const bool in_a_window = at >= starts_.front() && at < starts_.back();
    const auto archive = open(changed, true);
    EXPECT_EQ(scanned(*archive).size(), in_a_window ? 2U : 3U) << at;
    EXPECT_EQ(gaps_in(*archive).size(), at >= starts_[1] && at < starts_[2] ? 1U : 0U) << at;
  }
}

TEST_F(Recording, BlocksThatAreMissingRepeatedOrAppendedAreNoticed) {
  const std::string whole = record(kMidnight, 3);
  const std::string middle = whole.substr(starts_[1], starts_[2] - starts_[1]);
  const std::string repeated = std::string(whole).insert(starts_[1], middle);
  EXPECT_THAT(refusal(std::string(whole).erase(starts_[1], middle.size())),
              testing::HasSubstr("missing"));
  EXPECT_THAT(refusal(repeated), testing::HasSubstr("out of order"));
  EXPECT_THAT(refusal(whole + "more"), testing::HasSubstr("follows its end"));
  EXPECT_EQ(totals_of(scanned(*open(repeated, true))), totals_of(fed_));
}

TEST_F(Recording, ForeignAndNewerFilesAreRefusedWithTheReason) {
  std::string newer = record(kMidnight, 1);
  newer[kRecordingMagic.size()] = kFormatVersion + 1;
  for (const bool salvage : {false, true}) {
    EXPECT_THAT(refusal("", salvage), testing::HasSubstr("it is empty"));
    EXPECT_THAT(refusal("PERFILE2 and so on", salvage), testing::HasSubstr("a file of perf"));
    EXPECT_THAT(refusal(std::string(9999, 'x'), salvage),
                testing::HasSubstr("not a kheat recording"));
    EXPECT_THAT(refusal(newer, salvage), testing::HasSubstr("a newer kheat made it"));
  }
  EXPECT_THROW(open_recordings({folder_.path()}, false), Error);
  EXPECT_THROW(open_recordings({"/dev/zero"}, true), Error);
}

TEST_F(Recording, SeveralAreReadInOrderOfTimeUnlessTheyOverlap) {
  const std::string other = folder_.file("b.kheat");
  write_whole_file(other, record(kMidnight, 2));
  write_whole_file(path_, record(kMidnight + kHour, 2));
  const auto both = open_recordings({path_, other}, false);
  EXPECT_EQ(both->extent(), (TimeRange{kMidnight, kMidnight + kHour + 2 * kSecond}));
  EXPECT_EQ(totals_of(scanned(*both)), totals_of(fed_));

  const auto twice = open_recordings({path_, path_}, false);
  EXPECT_THROW(scanned(*twice), Error);
  EXPECT_EQ(scanned(*twice->recording(1)).size(), 2U);
  EXPECT_EQ(twice->recording(2), nullptr);
}

}  // namespace
}  // namespace kheat
