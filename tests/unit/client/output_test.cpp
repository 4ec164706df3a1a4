#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <clocale>
#include <cmath>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "proto/json.h"

namespace kheat {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class Output : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(std::setlocale(LC_CTYPE, "C.UTF-8"), nullptr); }
  void TearDown() override { (void)std::setlocale(LC_CTYPE, "C"); }
};

v1::TreeAnswer forked_tree() {
  v1::TreeAnswer tree;
  const auto add = [&](const char* name, int parent) {
    v1::TreeNode& node = *tree.add_rows();
    node.set_name(name);
    if (parent >= 0) node.set_parent(static_cast<std::uint32_t>(parent));
  };
  add("main", -1);
  add("a", 0);
  add("leaf", 1);
  add("b", 0);
  return tree;
}

TEST_F(Output, TableCutsItsWidestNameAndDropsEmptyColumns) {
  Table table({{"N", Align::right}, {"EMPTY"}, {"NAME", Align::left, true}, {"END"}});
  table.add({"10", "", "a_very_long_function_name", "x"});
  table.add({"2", "", "日本\x1b", "y"});
  EXPECT_THAT(table.lines(21),
              ElementsAre(" N  NAME          END", "10  a_very_long…  x", " 2  日本\\x1b      y"));
}

TEST_F(Output, UnloadedModuleIsMarkedWithinTheWidth) {
  v1::ModulesAnswer answer;
  v1::ModuleRow& row = *answer.add_rows();
  row.set_name("nf_conntrack");
  row.set_hottest_function("nf_conntrack_find_get");
  row.set_unloaded_unix_ns(kSecond);
  (*row.mutable_contexts())["softirq"] = 1;
  row.add_trend(1);
  const Table table = modules_table(answer, 5 * kSecond);
  EXPECT_THAT(table.lines(120)[1], testing::ContainsRegex("█ +unloaded 4 s ago$"));
  EXPECT_THAT(table.lines(80)[1], testing::EndsWith("  unloaded"));
  EXPECT_LE(display_width(table.lines(80)[1]), 80U);
}

TEST_F(Output, JsonLeavesOutACoverageThatIsNotKnown) {
  EXPECT_THAT(to_json(v1::TopAnswer()), testing::Not(HasSubstr("samples")));
}

TEST_F(Output, TreeIndentsOnlyAtForks) {
  EXPECT_THAT(
      tree_table(forked_tree()).lines(80),
      ElementsAre("TOTAL  FUNCTION", " 0.0%  main", " 0.0%  ├ a", " 0.0%  │ leaf", " 0.0%  └ b"));
}

TEST_F(Output, SparklineTellsAGapFromZeroInAnyLocale) {
  const std::vector<float> values{0, NAN, 1};
  EXPECT_EQ(sparkline(values), "▁ █");
  (void)std::setlocale(LC_CTYPE, "C");
  EXPECT_EQ(sparkline(values), "_ #");
}

TEST_F(Output, JsonInlinesCoverageAndKeepsCountsAsNumbers) {
  v1::TopAnswer answer;
  answer.mutable_coverage()->set_from_unix_ns(kSecond);
  answer.mutable_coverage()->set_samples(1ULL << 40U);
  answer.add_rows()->set_name("\"\xc2\x9b");
  const std::string json = to_json(answer);
  EXPECT_THAT(json, testing::StartsWith(R"({"from":"1970-01-01T00:00:01.000Z","to":null,)"));
  EXPECT_THAT(json, HasSubstr(R"("samples":1099511627776,"idle":0,)"));
  EXPECT_THAT(json, HasSubstr(R"("name":"\"\u009b")"));
  EXPECT_THAT(json, testing::Not(HasSubstr("pid")));
}

TEST_F(Output, JsonNestsATree) {
  EXPECT_THAT(
      to_json(forked_tree()),
      testing::ContainsRegex(
          R"("main"[^[]*\[\{"name":"a"[^[]*\[\{"name":"leaf"[^[]*\[\]\}\]\},\{"name":"b")"));
}

TEST_F(Output, WhateverLimitsAnAnswerGetsANotice) {
  v1::Coverage coverage;
  coverage.set_to_unix_ns(10 * kSecond);
  coverage.set_covered_seconds(10);
  coverage.set_samples(1000);
  EXPECT_THAT(notices(coverage, 0), testing::IsEmpty());

  coverage.set_event("cpu-clock");
  coverage.set_kernel_hidden(true);
  coverage.set_lost(3);
  (*coverage.mutable_lost_by_reason())["row_table_full"] = 3;
  coverage.set_unseen(500);
  coverage.set_steal_cores(0.25);
  coverage.set_covered_seconds(6);
  for (const char* words : {"interrupts off", "kptr_restrict", "row table full: 3", "up to 500",
                            "25.0% of a CPU", "4 s of this range has no data"}) {
    EXPECT_THAT(notices(coverage, 0), Contains(HasSubstr(words)));
  }
}

}  // namespace
}  // namespace kheat
