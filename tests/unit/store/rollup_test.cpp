#include <set>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "common/source_place.h"
#include "daemon/fold/fold.h"
#include "daemon/model/owner.h"
#include "daemon/model/work.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/rollup/packing.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

std::vector<WindowPtr> unpacked(const std::string& block) {
  std::vector<WindowPtr> windows;
  for (Window& window : decode_windows(open_block(block))) {
    windows.push_back(std::make_shared<const Window>(std::move(window)));
  }
  return windows;
}

std::vector<WindowPtr> folded(const Window& window, std::size_t cap) {
  Tier tier = kTiers[0];
  tier.rows = tier.table_rows = cap;
  const auto shared = std::make_shared<const Window>(window);
  return unpacked(pack_windows(tier, {&shared, 1}, Summary::omit).data);
}

PackedBlock rolled_up(const Tier& tier, const std::vector<Window>& windows) {
  Rollup rollup(tier);
  for (const Window& window : windows) rollup.add({window});
  return rollup.finish();
}

std::vector<Window> seconds_of(const HostShape& shape, int count, Totals& totals) {
  SyntheticHost host(shape);
  std::vector<Window> windows;
  for (int i = 0; i < count; ++i) {
    add_totals(windows.emplace_back(host.window(kMidnight + i * kSecond)), totals);
  }
  return windows;
}

// Any order of frames at all, with every kind of function that charging treats specially.
Window window_of_any_stacks() {
  CatalogBuilder builder;
  const auto frame = [&](ImageKind kind, const char* image, const char* name,
                         const char* owner = "") {
    const ImageId id =
        builder.image({.kind = kind, .kernel = kind != ImageKind::user, .name = image});
    return builder.frame(
        builder.function({.image = id, .name = name, .owner = builder.label(owner)}), 1);
  };
  const FunctionId script =
      builder.function({.image = builder.image({ImageKind::user, false, "[java]"}),
                        .name = "Grind.mill",
                        .language = Language::java});
  const std::vector frames{builder.frame(script, 0, 7),
                           builder.frame(script, 0, 8),
                           frame(ImageKind::vmlinux, "vmlinux", "memcpy", "shared"),
                           frame(ImageKind::vmlinux, "vmlinux", "handle_softirqs", "interrupts"),
                           frame(ImageKind::vmlinux, "vmlinux", "asm_common_interrupt"),
                           frame(ImageKind::vmlinux, "vmlinux", "ksys_read", "filesystem"),
                           frame(ImageKind::vmlinux, "vmlinux", "ext4_read", "filesystem:ext4"),
                           frame(ImageKind::vmlinux, "vmlinux", "ext4_map", "filesystem:ext4"),
                           frame(ImageKind::vmlinux, "vmlinux", "nvme_queue_rq", "block:nvme"),
                           frame(ImageKind::module, "a", "work", "network"),
                           frame(ImageKind::module, "b", "handle_softirqs"),
                           frame(ImageKind::user, "sh", "main"),
                           builder.marker(kTruncatedName, true),
                           builder.marker(kUnknownName, true)};
  Window window{.start = kMidnight, .end = kMidnight + kSecond};
  std::vector<StackId> stacks{kNone};
  for (std::uint16_t i = 1; i <= 25; ++i) {
    stacks.push_back(builder.stack(*rc::gen::elementOf(stacks), *rc::gen::elementOf(frames)));
    const ImageId charged = nearest_owner(builder.catalog(), stacks.back());
    const WorkId work = WorkReader(builder).read(stacks.back(), Context::syscall);
    window.rows.push_back({{stacks.back(), kNone, charged, i, Context::syscall, work}, {i, i, i}});
  }
  window.catalog = builder.finish();
  return window;
}

// Every module's totals, and those of every subsystem, built-in and entry.
Totals totals_with_owners(const Window& window) {
  Totals totals;
  add_totals(window, totals);
  const Catalog& catalog = *window.catalog;
  for (const Row& row : window.rows) {
    const Work& work = catalog.works[row.work];
    std::set<std::string> keys{
        fmt::format("subsystem {}", name_of(work.subsystem)), "entry " + catalog.labels[work.entry],
        "built-in charged " + catalog.images[work.builtin].name,
        fmt::format("built-in self {}", owner_of(catalog, catalog.function_of(row.stack)).builtin)};
    for (StackId at = row.stack; at != kNone; at = catalog.stacks[at].caller) {
      const std::string_view builtin = owner_of(catalog, catalog.function_of(at)).builtin;
      if (!builtin.empty()) keys.insert(fmt::format("built-in total {}", builtin));
      if (opens_interrupt(role_of(catalog, catalog.function_of(at)))) break;
    }
    for (const std::string& key : keys) totals[key] += row.weight.samples;
  }
  return totals;
}

RC_GTEST_PROP(Folding, KeepsEveryOwnersCostOnAnyStacksAlsoWhenItFoldsAgain, ()) {
  const Window window = window_of_any_stacks();
  const WindowPtr once = folded(window, *rc::gen::inRange(0, 25)).at(0);
  RC_ASSERT(totals_with_owners(*once) == totals_with_owners(window));
  RC_ASSERT(totals_with_owners(*folded(*once, 0).at(0)) == totals_with_owners(window));
}

RC_GTEST_PROP(Folding, ASummaryKeepsEveryOwnersCostOnAnyStacks, ()) {
  const Window window = window_of_any_stacks();
  Coarsener coarsener(*window.catalog);
  Window summary = window;
  summary.rows = summarize_rows(window.rows, *rc::gen::inRange(0, 25), coarsener);
  summary.catalog = std::make_shared<const Catalog>(coarsener.catalog());
  RC_ASSERT(totals_with_owners(summary) == totals_with_owners(window));
}

// Root first, with a script's file and line.
std::vector<std::string> spelt_frames(const Catalog& catalog, StackId stack) {
  std::vector<std::string> frames;
  for (; stack != kNone; stack = catalog.stacks[stack].caller) {
    const Function& function = catalog.functions[catalog.function_of(stack)];
    frames.insert(frames.begin(),
                  name_with_place(function.name, catalog.labels[function.file],
                                  catalog.frames[catalog.stacks[stack].frame].line));
  }
  return frames;
}

// Line 12 of knead calls into the kernel, where each row is at an offset of its own.
Window window_of_a_script(std::uint32_t rows) {
  CatalogBuilder builder;
  const ImageId python = builder.image({ImageKind::user, false, "[python]"});
  const ImageId xfs = builder.image({ImageKind::module, true, "xfs"});
  StackId caller = kNone;
  for (const auto& [name, line] : {std::pair("main", 3U), {"knead", 12U}}) {
    const Function function{.image = python,
                            .name = name,
                            .offset = line - 2,
                            .file = builder.label("bake.py"),
                            .language = Language::python};
    caller = builder.stack(caller, builder.frame(builder.function(function), 0, line));
  }
  caller = builder.stack(caller, builder.frame(builder.function({xfs, "xfs_write"}), 1));
  Window window{.start = kMidnight, .end = kMidnight + kSecond};
  for (std::uint32_t i = 0; i < rows; ++i) {
    const StackId stack =
        builder.stack(caller, builder.frame(builder.function({xfs, "xfs_ilock"}), i));
    window.rows.push_back({{stack, kNone, xfs, 0, Context::syscall}, {1, 1, 0}});
  }
  window.catalog = builder.finish();
  return window;
}

TEST(Folding, ScriptsKeepTheirLinesWhereNativeFramesLoseTheirOffsets) {
  const WindowPtr window = folded(window_of_a_script(100), 10).at(0);
  EXPECT_LE(window->rows.size(), 10U);
  for (const Row& row : window->rows) {
    EXPECT_THAT(
        spelt_frames(*window->catalog, row.stack),
        testing::ElementsAre("main (bake.py:3)", "knead (bake.py:12)", "xfs_write", "xfs_ilock"));
  }
}

TEST(Folding, AStackThatLosesItsCallersKeepsTheScriptLineBehindIt) {
  const Window window = window_of_a_script(1);
  Coarsener coarsener(*window.catalog);
  const StackId once = coarsener.outline_script_and_leaf(window.rows[0].stack);
  EXPECT_THAT(spelt_frames(coarsener.catalog(), once),
              testing::ElementsAre("[other]", "knead (bake.py:12)", "[other]", "xfs_ilock"));
  EXPECT_EQ(Coarsener(coarsener.catalog()).outline_script_and_leaf(once), once);
}

TEST(Folding, KeepsTotalsAndMeetsTheCap) {
  Totals before;
  const HostShape shape{.cpus = 8, .samples = 200, .stacks = 500, .cycles = true, .traces = true};
  const Window window = seconds_of(shape, 1, before).at(0);
  ASSERT_GT(window.rows.size(), 1000U);
  const std::vector<WindowPtr> after = folded(window, 600);
  EXPECT_EQ(totals_of(after), before);
  EXPECT_LE(after.at(0)->rows.size(), 660U);
  for (const MeasureTable& table : after.at(0)->tables) EXPECT_LE(table.rows.size(), 660U);
}

TEST(Folding, AQuietModuleKeepsItsHottestFunctionBesideABusyOne) {
  CatalogBuilder builder;
  Window window{.start = kMidnight, .end = kMidnight + kSecond};
  const auto add = [&](const char* module, const std::string& name, std::uint64_t samples) {
    const ImageId image =
        builder.image({.kind = ImageKind::module, .kernel = true, .name = module});
    const StackId stack = builder.stack(kNone, builder.frame(builder.function({image, name}), 3));
    window.rows.push_back({{stack, kNone, image, 0, Context::kthread},
                           {samples, static_cast<std::int64_t>(samples)}});
  };
  for (int i = 0; i < 500; ++i) add("busy", fmt::format("f{}", i), 10);
  add("quiet", "poll", 2);
  window.catalog = builder.finish();
  const WindowPtr after = folded(window, 50).at(0);
  EXPECT_THAT(after->catalog->functions,
              testing::Contains(testing::Field(&Function::name, "poll")));
  EXPECT_THAT(after->catalog->functions,
              testing::Contains(testing::Field(&Function::name, kOtherName)));
}

TEST(Folding, AQuietBuiltinKeepsItsHottestFunctionBesideTheRestOfTheKernel) {
  CatalogBuilder builder;
  Window window{.start = kMidnight, .end = kMidnight + kSecond};
  const ImageId image = builder.image({ImageKind::vmlinux, true, "vmlinux"});
  const auto add = [&](const char* owner, const std::string& name, std::uint64_t samples) {
    const FunctionId function =
        builder.function({.image = image, .name = name, .owner = builder.label(owner)});
    const StackId stack = builder.stack(kNone, builder.frame(function, 3));
    window.rows.push_back({{stack, kNone, image, 0, Context::kthread,
                            WorkReader(builder).read(stack, Context::kthread)},
                           {samples, static_cast<std::int64_t>(samples)}});
  };
  for (int i = 0; i < 500; ++i) add("memory", fmt::format("f{}", i), 10);
  add("block:nvme", "poll", 2);
  window.catalog = builder.finish();
  EXPECT_THAT(folded(window, 50).at(0)->catalog->functions,
              testing::Contains(testing::Field(&Function::name, "poll")));
}

TEST(Folding, AThousandShortProcessesKeepTheirStacksAndAHeavyOneItsPid) {
  CatalogBuilder builder;
  Window window{.start = kMidnight, .end = kMidnight + kSecond};
  const ImageId image = builder.image({.kind = ImageKind::user, .name = "cc1"});
  for (std::uint32_t pid = 1; pid <= 1000; ++pid) {
    const FunctionId function = builder.function({image, fmt::format("f{}", pid % 20)});
    const std::uint64_t samples = pid == 500 ? 100 : 1;
    window.rows.push_back(
        {{builder.stack(kNone, builder.frame(function, 3)),
          builder.thread({pid, pid, builder.label("cc1")}), image, 0, Context::user},
         {samples, static_cast<std::int64_t>(samples)}});
  }
  window.catalog = builder.finish();
  const WindowPtr after = folded(window, 50).at(0);
  ASSERT_EQ(after->rows.size(), 21U);
  for (const Row& row : after->rows) {
    const Catalog& catalog = *after->catalog;
    EXPECT_EQ(catalog.frames[catalog.stacks[row.stack].frame].offset, 3U);
    EXPECT_EQ(catalog.threads[row.thread].pid, row.weight.samples == 100 ? 500U : 0U);
  }
}

TEST(Folding, ChargesNoCpuForTheRowsOfATableThatLoseTheirs) {
  Totals before;
  Window window = seconds_of({.cpus = 2, .samples = 200, .traces = true}, 1, before).at(0);
  for (TableRow& row : window.tables.at(0).rows) row.key.cpu = 1;
  std::set<std::uint32_t> cpus;
  const std::vector<WindowPtr> after = folded(window, 10);
  for (const TableRow& row : after.at(0)->tables.at(0).rows) cpus.insert(row.key.cpu);
  EXPECT_EQ(cpus, (std::set<std::uint32_t>{1, kAnyCpu}));
}

TEST(Rollup, DropsThreadsAndCpusThenPidsButKeepsProcessNamesAndVcpus) {
  Totals before;
  const std::vector<Window> windows = seconds_of({.traces = true}, 5, before);
  for (const Tier& tier : {kTiers[1], kTiers[2]}) {
    const std::vector<WindowPtr> sums = unpacked(rolled_up(tier, windows).data);
    ASSERT_EQ(sums.size(), 1U);
    EXPECT_EQ(totals_of(sums), before);
    const Window& sum = *sums[0];
    EXPECT_EQ(sum.end - sum.start, 5 * kSecond);
    for (const Row& row : sum.rows) {
      const Thread& thread = sum.catalog->threads[row.thread];
      EXPECT_EQ(std::tuple(row.cpu, thread.tid, thread.name), std::tuple(kAnyCpu, 0U, kNone));
      EXPECT_EQ(thread.pid != 0, tier.resolution.pids);
      EXPECT_THAT(sum.catalog->labels[thread.process_name], testing::StartsWith("server-"));
    }
    for (const TableRow& row : sum.tables.at(1).rows) EXPECT_NE(row.key.cpu, 0U);
  }
}

TEST(Rollup, StaysExactWhileItFoldsAgainAndAgain) {
  Totals before;
  const std::vector<Window> windows = seconds_of(
      {.cpus = 4, .samples = 99, .stacks = 1000, .cycles = true, .traces = true}, 8, before);
  Tier tier = kTiers[1];
  tier.rows = tier.table_rows = 100;
  const Totals after = totals_of(unpacked(rolled_up(tier, windows).data));
  EXPECT_EQ(after, before);
  EXPECT_EQ(after.at("received"), after.at("stored") + after.at("idle") + after.at("lost"));
}

TEST(Rollup, SummariesAreSmallAndExactForModules) {
  Totals before;
  const HostShape shape{.cpus = 8, .samples = 400, .functions = 400, .stacks = 1500};
  const PackedBlock block = rolled_up(kTiers[1], seconds_of(shape, 1, before));
  ASSERT_FALSE(block.summary.empty());
  EXPECT_LT(block.summary.size() * 2, block.data.size());
  EXPECT_EQ(totals_of(unpacked(block.summary)), before);
}

TEST(Rollup, TheChangesOfAnAutomaticRateStayInOneWindow) {
  Totals before;
  std::vector<Window> windows = seconds_of({}, 3, before);
  windows[0].rates = {19, 19};
  windows[1].rates = {99, 299};
  windows[2].rates = {5, 19};
  for (Window& window : windows) window.cpus[0].missing = 10ms;
  const std::vector<WindowPtr> sums = unpacked(rolled_up(kTiers[1], windows).data);
  ASSERT_EQ(sums.size(), 1U);
  EXPECT_EQ(sums[0]->rates, (RateRange{5, 299}));
  EXPECT_EQ(sums[0]->cpus[0].missing, 30ms);
  EXPECT_EQ(totals_of(sums), before);
}

TEST(Rollup, AChangeOfRateStartsAnotherWindow) {
  Totals before;
  std::vector<Window> windows = seconds_of({}, 3, before);
  windows[2].frequency = 49;
  const std::vector<WindowPtr> sums = unpacked(rolled_up(kTiers[1], windows).data);
  ASSERT_EQ(sums.size(), 2U);
  EXPECT_EQ(std::pair(sums[0]->frequency, sums[1]->frequency), std::pair(99U, 49U));
  EXPECT_EQ(totals_of(sums), before);
}

}  // namespace
}  // namespace kheat
