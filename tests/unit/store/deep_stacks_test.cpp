#include <gmock/gmock.h>

#include "daemon/fold/fold.h"
#include "daemon/model/bounds.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/recent_windows.h"
#include "daemon/store/rollup/packing.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

// Row N weighs N, and has a stack of its own.
Window window_of_chains(int second, std::uint32_t rows, int depth) {
  const WallTime start = kMidnight + second * kSecond;
  Window window{.start = start, .end = start + kSecond, .covered = kSecond};
  CatalogBuilder builder;
  const ImageId image = builder.image({.kind = ImageKind::user, .name = "deep"});
  const FunctionId step = builder.function({.image = image, .name = "step"});
  for (std::uint32_t n = 1; n <= rows; ++n) {
    StackId stack = kNone;
    for (int level = 0; level < depth; ++level) {
      stack = builder.stack(stack, builder.frame(step, n));
    }
    window.rows.push_back({{.stack = stack, .charged = image}, {n, n}});
  }
  window.catalog = builder.finish();
  return window;
}

TEST(DeepStacks, LightestRowsLoseTheirCallersAndNoWeight) {
  Window window = window_of_chains(0, 10, 50);
  Totals before;
  add_totals(window, before);
  Coarsener coarsener(*window.catalog);
  fold_stacks(window.rows, 150, coarsener);
  window.catalog = std::make_shared<Catalog>(coarsener.catalog());

  std::vector<std::pair<std::uint64_t, int>> depths;
  for (const Row& row : window.rows) {
    int& depth = depths.emplace_back(row.weight.samples, 0).second;
    for (StackId at = row.stack; at != kNone; at = window.catalog->stacks[at].caller) ++depth;
  }
  using testing::Pair;
  EXPECT_THAT(depths, testing::ElementsAre(Pair(10, 50), Pair(9, 50), Pair(8, 50), Pair(28, 2)));
  Totals after;
  add_totals(window, after);
  EXPECT_EQ(after, before);
}

TEST(DeepStacks, MakeShorterBlocksAndLeaveMemorySooner) {
  auto catalog = std::make_shared<Catalog>();
  catalog->stacks.resize(800'000);
  RecentWindows recent;
  for (int second = 0; second < 8; ++second) {
    const WallTime start = kMidnight + second * kSecond;
    recent.add(std::make_shared<Window>(
        Window{.start = start, .end = start + kSecond, .catalog = catalog}));
    EXPECT_EQ(recent.in_next_block(true), 1U);
    if (second > 0) recent.mark_packed(1);
  }
  EXPECT_EQ(recent.all().size(), 3U);
}

TEST(Bounds, CountsAreStoredAndAddUpInRollups) {
  Rollup rollup(kTiers[1]);
  for (int second = 0; second < 3; ++second) {
    auto window = std::make_shared<Window>(window_of_chains(second, 3, 2));
    if (second > 0) window->bounds[Bound::tree_size] = second;
    const WindowPtr shared = window;
    rollup.add(
        decode_windows(open_block(pack_windows(kTiers[0], {&shared, 1}, Summary::omit).data)));
  }
  EXPECT_THAT(decode_windows(open_block(rollup.finish().data)).at(0).bounds,
              testing::ElementsAre(testing::Pair(Bound::tree_size, 3)));
}

TEST(Bounds, OneFromALaterReleaseIsPassedOver) {
  auto window = std::make_shared<Window>(window_of_chains(0, 3, 2));
  window->bounds = {{Bound::tree_size, 1}, {static_cast<Bound>(200), 2}};
  const WindowPtr shared = window;
  const std::string block = pack_windows(kTiers[0], {&shared, 1}, Summary::omit).data;
  EXPECT_THAT(decode_windows(open_block(block)).at(0).bounds,
              testing::ElementsAre(testing::Pair(Bound::tree_size, 1)));
}

}  // namespace
}  // namespace kheat
