#include <gmock/gmock.h>

#include "daemon/base/files.h"
#include "tests/unit/store/store_testing.h"

// Every release must open the files that earlier ones wrote. Those of version 1 are committed, with
// what they hold spelt out beside them, and are never made again.
namespace kheat {
namespace {

constexpr const char* kVersionOne = KHEAT_FIXTURES "/formats/1/";
constexpr BlobId kFixtureBlob = 0xfeedc0de;

std::string all_content(const Archive& archive) {
  std::string text;
  for (const WindowPtr& window : scanned(archive)) {
    for (const std::string& line : spelt_out(*window)) text += line + '\n';
  }
  for (const Event& event : archive.events(kAllTime)) {
    text += fmt::format("{} {} {} {} {}", ns_of(event.time), name_of(event.kind), event.name,
                        name_of(event.image_kind), event.duration.count());
    for (const auto& [name, value] : event.details) text += fmt::format(" {}={}", name, value);
    text += '\n';
  }
  return text + archive.blob(kFixtureBlob).value_or("no blob") + '\n';
}

std::string fixture_file(const std::string& name) { return read_file(kVersionOne + name).value(); }

TEST(VersionOne, HistoryOpensWithAllItsTiers) {
  const ScratchFolder copy;
  write_whole_file(copy.file("history.db"), fixture_file("history.db"));
  const std::unique_ptr<Store> store = open_store({.state_dir = copy.path()});
  EXPECT_EQ(all_content(*store), fixture_file("content.txt"));
  EXPECT_FALSE(store->resolution(kAllTime).pids);
  EXPECT_TRUE(health_of(*store).features.at(0).on);
}

TEST(VersionOne, RecordingOpensWithAllItsTiers) {
  const auto recording = open_recordings({std::string(kVersionOne) + "tiers.kheat"}, false);
  EXPECT_EQ(all_content(*recording), fixture_file("content.txt"));
  EXPECT_EQ(recording->loaded_images().at(0).name, "xfs");
  EXPECT_EQ(recording->origin().at("host"), "fixture");
}

}  // namespace
}  // namespace kheat
