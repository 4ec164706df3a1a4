#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <map>

#include "daemon/export/export.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using SamplesByPath = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

SamplesByPath by_path(const v1::TreeAnswer& tree) {
  SamplesByPath samples;
  std::vector<std::string> paths;
  for (const v1::TreeNode& node : tree.rows()) {
    paths.push_back((node.has_parent() ? paths.at(node.parent()) : "") + '/' + node.name());
    samples[paths.back()] = {node.self(), node.total()};
  }
  return samples;
}

std::vector<std::uint64_t> totals_of(const v1::TreeAnswer& tree) {
  std::vector<std::uint64_t> totals;
  for (const v1::TreeNode& node : tree.rows()) totals.push_back(node.total());
  std::sort(totals.rbegin(), totals.rend());
  return totals;
}

void add_random_windows(Past& past) {
  for (int windows = *rc::gen::inRange(1, 8); windows > 0; --windows) {
    std::vector<Samples> rows{{"f0 f1", 1}};
    for (int count = *rc::gen::inRange(0, 40); count > 0; --count) {
      std::string stack;
      for (int depth = *rc::gen::inRange(1, 12); depth > 0; --depth) {
        stack += fmt::format("f{} ", *rc::gen::inRange(0, 4));
      }
      rows.push_back({stack, *rc::gen::element<std::uint64_t>(1, 1, 1, 2, 30)});
    }
    past.add(rows);
  }
}

TEST(LargeTree, ShowsTheHeaviestNodesWithExactWeightsOrSaysThatItCannot) {
  EXPECT_TRUE(rc::check([] {
    Past past;
    add_random_windows(past);
    v1::TreeRequest request;
    const int shape = *rc::gen::inRange(0, 4);
    request.set_bottom_up(shape == 1);
    request.set_callers(shape == 2 ? "f1" : "");
    request.set_callees(shape == 3 ? "f1" : "");
    request.set_depth(*rc::gen::inRange(0, 5));
    const SamplesByPath truth = by_path(tree_view(request, past.input()));
    request.set_limit(*rc::gen::inRange(0, 8));
    const v1::TreeAnswer whole = tree_view(request, past.input());
    const v1::TreeAnswer cramped = tree_within(request, past.input(), 4);

    for (const auto& [path, samples] : by_path(cramped)) RC_ASSERT(truth.at(path) == samples);
    std::vector<std::uint64_t> heaviest = totals_of(whole);
    if (!cramped.coverage().bounds().empty()) heaviest.resize(cramped.rows_size());
    RC_ASSERT(totals_of(cramped) == heaviest);
    const std::uint32_t all = whole.omitted() + whole.rows_size();
    const std::uint32_t counted = cramped.omitted() + cramped.rows_size();
    RC_ASSERT(counted <= all);
    if (!cramped.omitted_at_least()) RC_ASSERT(counted == all);
  }));
}

TEST(LargeTree, BranchesTooAlikeToRankAreNamedAsABound) {
  Past past;
  for (int i = 0; i < 500; ++i) past.add({{fmt::format("main f{}", i)}});
  v1::TreeRequest request;
  request.set_limit(3);
  const v1::TreeAnswer tree = tree_within(request, past.input(), 4);
  EXPECT_THAT(row_names(tree), testing::ElementsAre("main"));
  EXPECT_EQ(tree.rows(0).total(), 500U);
  ASSERT_EQ(tree.coverage().bounds_size(), 1);
  EXPECT_EQ(tree.coverage().bounds(0).name(), "tree_size");
}

TEST(LargeTree, NameMeansWhatItWouldInASmallOne) {
  Past past;
  past.add({{"main app:run", 7}});
  // A function whose whole name is what was asked for wins over a module's function.
  past.add({{"main other:app:run", 2}});
  v1::TreeRequest request;
  request.set_callers("app:run");
  EXPECT_EQ(by_path(tree_within(request, past.input(), 1)),
            by_path(tree_view(request, past.input())));
}

TEST(LargeTree, FoldedLinesMergeAcrossBatches) {
  Past past;
  std::vector<Samples> rows{{"main hot", 3}};
  for (int i = 0; i < 1100; ++i) {
    rows.push_back({fmt::format("f{} {}", i, fmt::join(std::vector<std::string>(100, "g"), " "))});
  }
  rows.push_back({"main hot", 4});
  past.add(rows);
  const std::string text = export_folded({}, past.input()).content();
  EXPECT_THAT(text, testing::EndsWith("\nworker;main_[k];hot_[k] 7\n"));
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 1101);
}

}  // namespace
}  // namespace kheat
