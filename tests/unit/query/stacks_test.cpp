#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/error.h"
#include "daemon/export/export.h"
#include "daemon/export/html/samples.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

// "name:self/total" for each node, after a dot for each level.
std::string outline(const v1::TreeAnswer& tree) {
  std::vector<std::string> dots;
  std::string text;
  for (const v1::TreeNode& node : tree.rows()) {
    dots.push_back(node.has_parent() ? dots.at(node.parent()) + '.' : "");
    text += fmt::format("{}{}:{}/{} ", dots.back(), node.name(), node.self(), node.total());
  }
  return text;
}

class Tree : public testing::Test {
 protected:
  Tree() {
    past.add({{"main a lock", 5}, {"main b lock spin", 20}});
    past.add({{"main a lock", 5}, {"main b", 1}});
  }
  std::string tree() const { return outline(tree_view(request, past.input())); }

  Past past;
  v1::TreeRequest request;
};

TEST_F(Tree, GoesDownHeavierBranchesFirst) {
  EXPECT_EQ(tree(), "main:0/31 .b:1/21 ..lock:0/20 ...spin:20/20 .a:0/10 ..lock:10/10 ");
}

TEST_F(Tree, LimitAndDepthKeepAWholeTree) {
  request.set_limit(3);
  EXPECT_EQ(tree(), "main:0/31 .b:1/21 ..lock:0/20 ");
  request.set_depth(2);
  EXPECT_EQ(tree(), "main:0/31 .b:1/21 .a:0/10 ");
}

TEST_F(Tree, CallersIncludeTheTimeInCallees) {
  request.set_callers("vmlinux:lock");
  EXPECT_EQ(tree(), "lock:10/30 .b:0/20 ..main:0/20 .a:0/10 ..main:0/10 ");
}

TEST_F(Tree, CalleesMergeEveryCallOfTheFunction) {
  request.set_callees("lock");
  EXPECT_EQ(tree(), "lock:10/30 .spin:20/20 ");
}

TEST_F(Tree, BottomUpStartsAtWhatRan) {
  request.set_bottom_up(true);
  request.set_depth(2);
  EXPECT_EQ(tree(), "spin:20/20 .lock:0/20 lock:10/10 .a:0/10 b:1/1 .main:0/1 ");
}

TEST_F(Tree, RecursionCountsOnce) {
  past.add({{"main r r r", 4}});
  request.set_callers("r");
  EXPECT_EQ(tree(), "r:4/4 .r:0/4 ..r:0/4 ...main:0/4 ");
}

TEST_F(Tree, UnknownFunctionSuggestsANearOne) {
  request.set_callers("lokc");
  try {
    FAIL() << tree();
  } catch (const Error& error) {
    EXPECT_THAT(error.fix(), testing::HasSubstr("lock"));
  }
}

TEST_F(Tree, FollowerGetsAnEmptyTreeWhileItsFunctionDoesNotRun) {
  request.set_callers("elsewhere");
  request.mutable_range()->set_follow(true);
  EXPECT_EQ(tree(), "");
}

TEST(Folded, NamesCannotBreakALineOrAFrame) {
  Past past;
  past.add({{"app:main entry a/f", 2, Context::syscall, 1, "x;y\nz"},
            {"app:main entry b/f", 3, Context::syscall, 2, "x;y\nz"}});
  EXPECT_EQ(export_folded({}, past.input()).content(), "x:y\\x0az;main;entry_[k];f_[k] 5\n");
}

TEST(Folded, WidthsAreTimeWhateverTheSamplesWeigh) {
  Past past;
  Window& window = past.add({{"burst", 10}, {"trickle", 10}});
  window.rows[0].weight.value = (500 * kMillisecond).count();
  window.rows[1].weight.value = (10 * kMillisecond).count();
  EXPECT_EQ(export_folded({}, past.input()).content(),
            "worker;burst_[k] 50\nworker;trickle_[k] 1\n");
}

TEST(Folded, RoundingManyLightLinesDoesNotShrinkTheirCaller) {
  std::vector<Samples> samples;
  samples.reserve(100);
  for (int i = 0; i < 100; ++i) samples.push_back({"main f" + std::to_string(i)});
  Past past;
  for (Row& row : past.add(samples).rows) row.weight.value = (14 * kMillisecond).count();
  const std::string text = export_folded({}, past.input()).content();
  int width = 0;
  for (const std::string_view word : split_words(text)) {
    width += parse_integer<int>(word).value_or(0);
  }
  EXPECT_EQ(width, 140);
}

TEST(Report, NamesCannotEndTheDataElement) {
  Past past;
  past.add({{"f", 1, Context::syscall, 1, "</script><!--"}});
  v1::ExportRequest request;
  request.set_format("html");
  const std::string page = export_view(request, past.input()).content();
  EXPECT_THAT(page, testing::HasSubstr("\\u003c/script>\\u003c!--"));
  EXPECT_THAT(page, testing::Not(testing::HasSubstr("<!--")));
}

TEST(Report, TooManyCellsCostDetailButNoSample) {
  Past past;
  for (std::uint32_t second = 0; second < 40; ++second) {
    past.add({{"a", 1, Context::syscall, second + 1, "t", "/", 0},
              {"b", 2, Context::syscall, second + 1, "t", "/", 1}});
  }
  ReportSamples samples({.most_cells = 10});
  samples.add_timeline(past.input(), {});
  std::map<std::string, std::uint64_t> sums;
  for (const ReportSamples::Cell& cell : samples.cells()) {
    sums[samples.names().symbols()[samples.tree().nodes()[cell.key.node].symbol].name] +=
        cell.samples;
    EXPECT_LT(cell.key.step, samples.steps().size());
    EXPECT_LT(cell.key.task, samples.tasks().size());
  }
  Nanos covered{};
  for (const ReportSamples::Step& step : samples.steps()) covered += step.covered;
  EXPECT_LE(samples.cells().size(), 10);
  EXPECT_THAT(sums, testing::ElementsAre(testing::Pair("a", 40), testing::Pair("b", 80)));
  EXPECT_EQ(covered, 40 * kSecond);
  EXPECT_THAT(samples.dropped(), testing::ElementsAre("CPUs", "threads"));
}

}  // namespace
}  // namespace kheat
