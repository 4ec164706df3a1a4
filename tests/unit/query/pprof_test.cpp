#include <fmt/format.h>
#include <gmock/gmock.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "daemon/export/export.h"
#include "kheat/v1/pprof.pb.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

pprof::Profile exported_profile(const Past& past) {
  const std::string file = export_pprof({}, past.input()).content();
  google::protobuf::io::ArrayInputStream packed(file.data(), static_cast<int>(file.size()));
  google::protobuf::io::GzipInputStream plain(&packed);
  pprof::Profile profile;
  EXPECT_TRUE(profile.ParseFromZeroCopyStream(&plain));
  return profile;
}

template <typename Table>
void expect_numbered_from_one(const Table& table, int size) {
  ASSERT_EQ(table.size(), size);
  for (int i = 0; i < size; ++i) EXPECT_EQ(table[i].id(), static_cast<std::uint64_t>(i) + 1);
}

TEST(Pprof, TablesAreNumberedInTheOrderWrittenAndTheKernelIsTheMainBinary) {
  Past past;
  std::vector<Samples> samples{{"app:app_main libc:libc_read vmlinux_entry xfs/xfs_read"}};
  // Enough to be written in several pieces.
  for (int i = 0; i < 1500; ++i) samples.push_back({"app:app_" + std::to_string(i)});
  past.add(samples);
  const pprof::Profile profile = exported_profile(past);
  expect_numbered_from_one(profile.mappings(), 4);
  expect_numbered_from_one(profile.locations(), 1504);
  expect_numbered_from_one(profile.functions(), 1504);

  const auto text = [&](std::int64_t index) { return profile.strings(static_cast<int>(index)); };
  EXPECT_EQ(text(profile.mappings(0).file_text()), "vmlinux");
  for (const pprof::Location& location : profile.locations()) {
    const pprof::Mapping& mapping = profile.mappings(static_cast<int>(location.mapping()) - 1);
    const auto& function = profile.functions(static_cast<int>(location.lines(0).function()) - 1);
    EXPECT_THAT(text(function.name_text()), testing::StartsWith(text(mapping.file_text())));
    EXPECT_GE(location.address(), mapping.start());
    EXPECT_LT(location.address(), mapping.limit());
  }
}

TEST(Pprof, ScriptFramesHaveFilesAndLinesAndNeedNoSymbols) {
  Past past;
  past.add({{"run|/a.py|3|5 run|/b.py|10|12"}});
  const pprof::Profile profile = exported_profile(past);
  std::vector<std::string> frames;
  for (const std::uint64_t id : profile.samples().at(0).locations()) {
    const pprof::Line& line = profile.locations(static_cast<int>(id) - 1).lines().at(0);
    const pprof::Function& function = profile.functions(static_cast<int>(line.function()) - 1);
    frames.push_back(fmt::format("{} {} {}",
                                 profile.strings(static_cast<int>(function.file_text())),
                                 function.first_line(), line.line()));
  }
  EXPECT_THAT(frames, testing::ElementsAre("/b.py 10 12", "/a.py 3 5"));
  const pprof::Mapping& scripts = *profile.mappings().rbegin();
  EXPECT_TRUE(scripts.has_functions() && scripts.has_files() && scripts.has_lines());
}

TEST(Pprof, SamplesTimesThePeriodIsTheTimeWhereTheRateVaries) {
  Past past;
  past.add_at(19, {{"calm", 19}});
  past.add_at(299, {{"evidence", 299}});
  const pprof::Profile profile = exported_profile(past);
  EXPECT_EQ(profile.period(), kSecond.count() / 99);
  ASSERT_EQ(profile.samples_size(), 2);
  for (const pprof::Sample& sample : profile.samples()) {
    EXPECT_THAT(sample.values(), testing::ElementsAre(99, kSecond.count()));
  }
}

TEST(Pprof, SamplesAreLabelledWithTheirWork) {
  Past past;
  past.add({{"__x64_sys_read=entry ext4_read=filesystem:ext4"}});
  const pprof::Profile profile = exported_profile(past);
  std::vector<std::string> labels;
  for (const pprof::Label& label : profile.samples().at(0).labels()) {
    labels.push_back(profile.strings(static_cast<int>(label.key_text())) + '=' +
                     profile.strings(static_cast<int>(label.value_text())));
  }
  EXPECT_THAT(labels, testing::IsSupersetOf({"module=vmlinux", "builtin=ext4",
                                             "subsystem=filesystem", "syscall=read"}));
}

}  // namespace
}  // namespace kheat
