#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "common/error.h"
#include "daemon/model/kept_code_blob.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/views/annotate.h"
#include "daemon/query/views/instruction_rows.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

code::Listing four_byte_instructions(std::uint32_t count) {
  code::Listing listing;
  for (std::uint32_t i = 0; i < count; ++i) listing.instructions.push_back({4 * i, 4, "add"});
  return listing;
}

v1::AnnotateAnswer annotated(const BodySamples& samples, std::uint32_t instructions,
                             std::uint32_t limit) {
  v1::AnnotateAnswer answer;
  answer.add_versions();
  answer.mutable_coverage()->set_covered_seconds(1);
  add_instruction_rows(samples, four_byte_instructions(instructions), answer);
  finish_instruction_rows(limit, answer);
  return answer;
}

RC_GTEST_PROP(InstructionRows, EverySampleIsInOneRow,
              (const std::vector<std::int8_t>& hits, std::uint8_t instructions,
               std::uint8_t unplaced)) {
  BodySamples samples{.unplaced = {unplaced}};
  for (const std::int8_t offset : hits) ++samples.by_offset[offset].samples;
  const v1::AnnotateAnswer answer = annotated(samples, instructions % 40, 0);
  std::uint64_t sum = 0;
  for (const v1::InstructionRow& row : answer.rows()) sum += row.samples();
  RC_ASSERT(sum == hits.size() + unplaced);
}

TEST(InstructionRows, LimitKeepsTheHottestWithTheirNeighbours) {
  // By time, and not by samples.
  const v1::AnnotateAnswer answer =
      annotated({.by_offset = {{40, {1, 100}}, {400, {5, 1}}}}, 200, 4);
  std::vector<std::pair<std::int64_t, std::uint32_t>> shown;
  for (const v1::InstructionRow& row : answer.rows()) {
    shown.emplace_back(row.offset(), row.skipped());
  }
  EXPECT_THAT(
      shown, ElementsAre(std::pair(36, 9), std::pair(40, 0), std::pair(44, 0), std::pair(400, 88)));
  EXPECT_EQ(answer.omitted(), 196);
}

// Module m's function f, in a build and with kept code of the test's choice.
class KeptPast : public Past {
 public:
  void run(const std::string& build_id, BlobId code, std::uint64_t samples) {
    Window& window = add({{"m/f", samples}});
    auto catalog = std::make_shared<Catalog>(*window.catalog);
    catalog->images[1].build_id = build_id;
    catalog->functions[1].size = 8;
    catalog->functions[1].code = code;
    window.catalog = catalog;
  }

  std::optional<std::string> blob(BlobId id) const override {
    return id == 1 ? std::optional(code::to_blob({"kept"}).content) : std::nullopt;
  }

  v1::AnnotateAnswer annotate() const {
    v1::AnnotateRequest request;
    request.set_function("f");
    return annotate_view(request, input(),
                         [](const code::ListingJob&) { return four_byte_instructions(2); });
  }
};

TEST(Annotate, CodeIsLentOnlyWithinABuild) {
  KeptPast past;
  past.run("aa", 1, 5);
  past.run("aa", 0, 4);
  past.run("bb", 0, 3);
  past.run("cc", 2, 2);
  const v1::AnnotateAnswer answer = past.annotate();
  ASSERT_EQ(answer.versions_size(), 3);
  EXPECT_EQ(answer.self(), 14);
  EXPECT_EQ(answer.rows(0).samples(), 9);
  EXPECT_THAT(answer.versions(1).note(), HasSubstr("could not be copied"));
  EXPECT_THAT(answer.versions(2).note(), HasSubstr("history no longer"));
}

TEST(Annotate, CodeWithoutABuildIsNeverLent) {
  KeptPast past;
  past.run("", 1, 5);
  past.run("", 0, 4);
  EXPECT_FALSE(past.annotate().versions(1).has_code());
}

v1::ModuleAnswer in_depth(const Past& past, const std::string& name,
                          const RunningKernel& kernel = {}) {
  v1::ModuleRequest request;
  request.set_name(name);
  return module_view(request, past.input(), kernel);
}

TEST(ModuleInDepth, FollowsChargingThroughStackedModulesAndInterrupts) {
  Past past;
  past.add({{"vfs_read over/over_read vfs_iter_read fs/fs_read fs/fs_lock down_read spin", 6},
            {"vfs_read over/over_read vfs_iter_read fs/fs_read", 3},
            {"vfs_read over/over_read", 50},
            {"process_one_work fs/fs_flush handle_softirqs run_timers fs/fs_timer", 2,
             Context::softirq}});
  const v1::ModuleAnswer answer = in_depth(past, "fs");
  EXPECT_EQ(answer.rows(0).charged(), 11);
  ASSERT_EQ(answer.entry_points_size(), 2);
  EXPECT_EQ(answer.entry_points(0).name(), "fs_read");
  EXPECT_EQ(answer.entry_points(0).caller(), "vfs_iter_read");
  EXPECT_EQ(answer.entry_points(1).name(), "fs_timer");
  ASSERT_EQ(answer.core_work_size(), 1);
  EXPECT_EQ(answer.core_work(0).name(), "down_read");
  EXPECT_EQ(answer.core_work(0).hottest_function(), "spin");
  EXPECT_EQ(answer.work_functions_size(), 0);
  EXPECT_TRUE(answer.processes(1).interrupted());
}

TEST(ModuleInDepth, KsoftirqdIsNoBystander) {
  Past past;
  past.add({{"kthread handle_softirqs net/rx", 5, Context::softirq, 9, "ksoftirqd/1"}});
  const v1::ModuleAnswer answer = in_depth(past, "net");
  ASSERT_EQ(answer.processes_size(), 1);
  EXPECT_FALSE(answer.processes(0).interrupted());
}

TEST(ModuleInDepth, DescribesTheLoadThatRanAndNotALaterOne) {
  Past past;
  past.add({{"m/f", 5}});
  const WallTime later = Past::kStart + kSecond + 1ns;
  past.happened = {{Past::kStart, EventKind::load, "m", ImageKind::module, 0ns, {{"version", "1"}}},
                   {later - 2ns, EventKind::unload, "m", ImageKind::module},
                   {later, EventKind::load, "m", ImageKind::module, 0ns, {{"version", "2"}}}};
  past.loaded = {{ImageKind::module, "m", later, {{"version", "2"}}}};
  EXPECT_EQ(in_depth(past, "m").details().at("version"), "1");
}

TEST(ModuleInDepth, DescribesWhatHasGoneBeforeItsUnloadIsInAWindow) {
  Past past;
  past.add({{"m/f", 5}});
  past.happened = {{Past::kStart, EventKind::load, "p", ImageKind::bpf, 0ns, {{"id", "7"}}}};
  const Event unload{.time = Past::kStart + kSecond / 2,
                     .kind = EventKind::unload,
                     .name = "p",
                     .image_kind = ImageKind::bpf,
                     .details = {{"id", "7"}, {"attached_to", "fexit read_zero"}}};
  const RunningKernel kernel{.latest_unloads = [&] { return std::vector{unload}; }};
  EXPECT_EQ(in_depth(past, "p", kernel).details().at("attached_to"), "fexit read_zero");

  past.happened.push_back(unload);
  EXPECT_EQ(in_depth(past, "p", kernel).events_size(), 2);
}

TEST(ModuleInDepth, SharedNameNeedsAKind) {
  Past past;
  past.add({{"m/f", 5}});
  past.loaded = {{ImageKind::module, "m"}, {ImageKind::bpf, "m"}};
  EXPECT_THROW(in_depth(past, "m"), Error);
  EXPECT_EQ(in_depth(past, "bpf:m").rows(0).charged(), 0);
}

TEST(UnusedModules, BoundIsThreeSamplesAndAllThatWereLost) {
  Past past;
  past.add({{"caller/f busy/g", 5}});
  past.add({}).cpus[0].unseen = 7;
  const v1::UnusedModulesAnswer answer = unused_modules_view({}, past.input(), [] {
    return std::vector<ModuleUses>{{.name = "busy"},
                                   {.name = "caller"},
                                   {.name = "a_link", .links = {"wg0"}, .doubt = "refused"},
                                   {.name = "doubtful", .doubt = "refused"},
                                   {.name = "idle"}};
  });
  EXPECT_THAT(row_names(answer), ElementsAre("idle", "doubtful", "a_link"));
  EXPECT_EQ(answer.rows(0).verdict(), "no use found");
  EXPECT_EQ(answer.rows(1).verdict(), "unknown");
  EXPECT_EQ(answer.rows(2).verdict(), "in use");
  EXPECT_NEAR(answer.rows(0).at_most_cores(), (3 + 7) * 0.01 / 2, 0.0001);
}

TEST(UnusedModules, RecordingCannotTellWhatUsesThem) {
  Past past;
  past.add({{"f", 5}});
  past.loaded = {{ImageKind::module, "idle"}, {ImageKind::bpf, "program"}};
  const v1::UnusedModulesAnswer answer = unused_modules_view({}, past.input(), {});
  ASSERT_EQ(answer.rows_size(), 1);
  EXPECT_EQ(answer.rows(0).verdict(), "unknown");
}

}  // namespace
}  // namespace kheat
