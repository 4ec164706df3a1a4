#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/error.h"
#include "daemon/export/export.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "daemon/store/recording/writer.h"
#include "daemon/store/store.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

class SeveralRecordings : public testing::Test {
 protected:
  void TearDown() override {
    for (const std::string& path : paths_) std::filesystem::remove(path);
  }

  // One second, which starts that long after the others' start.
  void record(const std::string& host, const std::string& kernel, Nanos late, bool scoped = false) {
    Past past;
    past.skip(late);
    Window& window = past.add({{function_, 50}});
    window.scoped = scoped;
    RecordingWriter writer({kSecond, {{"host", host}, {"kernel", kernel}}, {}},
                           [](BlobId) { return std::nullopt; });
    writer.add(std::make_shared<const Window>(window), {});
    writer.end_block();
    paths_.push_back(testing::TempDir() + "kheat-" + std::to_string(getpid()) + '-' +
                     std::to_string(paths_.size()));
    std::ofstream(paths_.back(), std::ios::binary) << writer.take() << writer.ending();
  }

  static QueryInput all_of(const Archive& archive) { return {archive, *archive.extent()}; }

  std::vector<std::string> paths_;
  std::string function_ = "f";
};

TEST_F(SeveralRecordings, OfTwoMachinesAddUpAndCanBeCompared) {
  record("db1", "6.1.0", 0ns);
  record("db2", "6.12.0", 0ns);
  const std::unique_ptr<Archive> both = open_recordings(paths_, false);
  EXPECT_DOUBLE_EQ(top_view({}, all_of(*both)).matched_cores(), 1.0);

  const v1::DiffAnswer diff =
      diff_view({}, all_of(*both->recording(0)), all_of(*both->recording(1)));
  EXPECT_EQ(diff.before().host() + ' ' + diff.before().kernel_release(), "db1 6.1.0");
  EXPECT_EQ(diff.after().host() + ' ' + diff.after().kernel_release(), "db2 6.12.0");
}

TEST_F(SeveralRecordings, OfOneMachineThatOverlapAreRefusedAmongOthersToo) {
  record("db1", "6.1.0", 0ns);
  record("db2", "6.1.0", 0ns);
  record("db1", "6.1.0", 0ns);
  const std::unique_ptr<Archive> all = open_recordings(paths_, false);
  EXPECT_THAT(
      [&] { top_view({}, all_of(*all)); },
      testing::Throws<Error>(testing::Property(&Error::cause, testing::HasSubstr("twice"))));
  EXPECT_EQ(top_view({}, all_of(*all->hosts().at(1).archive)).matched(), 50);
}

TEST_F(SeveralRecordings, OfTwoKernelsShareAFrameForTheCopiesOfAFunction) {
  function_ = "switch_task.isra.0";
  record("db1", "6.1.0", 0ns);
  record("db1", "6.12.0", kHour);
  const std::unique_ptr<Archive> both = open_recordings(paths_, false);
  const auto functions_against = [&](std::uint32_t after) {
    const ExportOptions options{.before = all_of(*both->recording(0))};
    return export_html({}, all_of(*both->recording(after)), options).content();
  };
  EXPECT_THAT(functions_against(0), testing::HasSubstr("\"switch_task.isra.0\""));
  EXPECT_THAT(functions_against(1), testing::HasSubstr("\"switch_task\""));
}

TEST_F(SeveralRecordings, OfOneMachineAddUpAndSayWhatTheyAre) {
  record("db1", "6.1.0", 0ns);
  record("DB1.example.com", "6.12.0", kHour, true);
  const std::unique_ptr<Archive> both = open_recordings(paths_, false);
  const v1::TopAnswer top = top_view({}, all_of(*both));
  EXPECT_EQ(top.matched(), 100);
  EXPECT_EQ(top.coverage().recordings(), 2);
  EXPECT_EQ(top.coverage().kernel_release(), "6.1.0, 6.12.0");
  EXPECT_TRUE(top.coverage().partly_scoped());
}

}  // namespace
}  // namespace kheat
