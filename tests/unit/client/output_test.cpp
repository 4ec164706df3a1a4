#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <clocale>
#include <cmath>

#include "client/output/counted_table.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "client/output/topics.h"
#include "common/text.h"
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

TEST_F(Output, WidthsAndCutsGoByCharacters) {
  EXPECT_EQ(display_width("aé日😀e\u0301"), 7U);
  EXPECT_EQ(cut_to("é日本語", 5), "é日…");
  EXPECT_EQ(cut_to("a_very_long_name_日本", 12, 4), "a_very_lo…本");
}

TEST_F(Output, UnloadedModuleIsMarkedWithinTheWidth) {
  v1::ModulesAnswer answer;
  v1::ModuleRow& row = *answer.add_rows();
  row.set_name("nf_conntrack");
  row.set_hottest_function("nf_conntrack_find_get");
  row.set_unloaded_unix_ns(kSecond.count());
  (*row.mutable_contexts())["softirq"] = 1;
  row.add_trend(1);
  const Table table = modules_table(answer, WallTime(5 * kSecond));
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
  answer.mutable_coverage()->set_from_unix_ns(kSecond.count());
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

TEST_F(Output, APipeGetsWholeNamesUnlessTheyAreVeryLong) {
  Table table({figure_column("N"), name_column("FUNCTION"), name_column("MODULE")});
  const std::string usual(100, 'u');
  table.add({"1", usual, "libfoo.so"});
  EXPECT_THAT(table.piped_lines(), ElementsAre(testing::_, "1  " + usual + "  libfoo.so"));

  table.add({"2", "std::map<" + std::string(800, 'T') + ">::find", "libfoo.so"});
  const std::vector<std::string> lines = table.piped_lines();
  for (const std::string& line : lines) EXPECT_LE(display_width(line), 132U);
  EXPECT_THAT(lines, ElementsAre(testing::_, HasSubstr(usual),
                                 testing::ContainsRegex("std::map<T+…T+>::find  libfoo.so$"),
                                 HasSubstr("--json")));
}

TEST_F(Output, ARowOfSeveralSymbolsKeepsItsMarkWhenItIsCut) {
  v1::TopAnswer answer;
  answer.set_by("function");
  v1::TopRow& row = *answer.add_rows();
  row.set_name(std::string(90, 'f'));
  EXPECT_EQ(top_note(answer), "");
  row.set_symbols(2);
  EXPECT_THAT(top_table(answer, WallTime{}).lines(50)[1], testing::EndsWith("f… (2 symbols)"));
  EXPECT_THAT(top_note(answer), HasSubstr("annotate"));
}

// Ten whole seconds of one busy CPU without a PMU.
v1::Coverage ten_seconds() {
  v1::Coverage coverage;
  coverage.set_to_unix_ns((10 * kSecond).count());
  coverage.set_covered_seconds(10);
  coverage.set_samples(1000);
  coverage.set_frequency(100);
  coverage.set_cpus(1);
  coverage.set_busy_cores(1);
  coverage.set_event("cpu-clock");
  return coverage;
}

std::vector<std::string> foot_of(const v1::Coverage& coverage, Topics topics = {}) {
  const std::string text = framed(coverage, "body\n", topics);
  const std::vector<std::string_view> lines = split(trim(text), '\n');
  return {lines.begin() + 4, lines.end()};
}

TEST_F(Output, LossesComeFirstAndMarkedAndEachLimitIsOneLine) {
  v1::Coverage coverage = ten_seconds();
  coverage.set_lost(30);
  (*coverage.mutable_lost_by_reason())["no_stack"] = 30;
  coverage.add_bounds()->set_notice("Older history was deleted.");
  coverage.add_bounds()->set_name("too small to matter");
  coverage.set_unseen(500);
  coverage.set_steal_cores(0.25);
  coverage.set_covered_seconds(6);
  EXPECT_THAT(
      foot_of(coverage, {.kernel_code = true}),
      ElementsAre("warning: 3.0% of the samples were lost, and are in no row (no stack: 30).",
                  "warning: Older history was deleted.",
                  "warning: 4 s of this range has no data; the figures are for the other 6 s.",
                  "1,000 samples, 30 lost.", HasSubstr("25.0% of a CPU"), HasSubstr("up to 500"),
                  HasSubstr("No PMU")));
  coverage.set_kernel_hidden(true);
  EXPECT_THAT(caveats_of(coverage, WallTime{}).losses.front(), HasSubstr("kptr_restrict"));
}

TEST_F(Output, AStandingLimitIsLeftOutWhereItChangesNothing) {
  v1::Coverage coverage = ten_seconds();
  coverage.set_unseen(100);
  coverage.set_steal_cores(0.03);
  coverage.add_dropped("thread");
  EXPECT_THAT(foot_of(coverage), ElementsAre("1,000 samples, none lost."));
  EXPECT_THAT(foot_of(coverage, {.tasks = true}), ElementsAre(testing::_, HasSubstr("threads")));

  coverage.set_steal_cores(0.1);
  EXPECT_THAT(foot_of(coverage, {.kernel_code = true}),
              ElementsAre(testing::_, HasSubstr("Steal"), HasSubstr("No PMU")))
      << "stolen samples are not said twice";
}

TEST_F(Output, KernelBlindSpotsBearOnlyOnTablesOfKernelCode) {
  v1::TopAnswer answer;
  answer.set_by("function");
  answer.add_rows()->set_self_cores(1);
  EXPECT_FALSE(topics_of(answer, {}).kernel_code);
  answer.mutable_rows(0)->set_kernel_cores(0.5);
  EXPECT_TRUE(topics_of(answer, {}).kernel_code);
  answer.set_by("process");
  EXPECT_FALSE(topics_of(answer, {}).kernel_code);
}

TEST_F(Output, ARangeThatWasDeletedSaysWhatDeletedIt) {
  v1::Coverage coverage;
  coverage.add_bounds()->set_notice("Raise history.keep.");
  EXPECT_THAT(framed(coverage, ""), HasSubstr("warning: Raise history.keep.\n"));
}

TEST_F(Output, GapsThatAreNotListedAreCounted) {
  v1::Coverage coverage = ten_seconds();
  coverage.set_covered_seconds(5);
  coverage.add_gaps()->set_from_unix_ns(kSecond.count());
  coverage.set_omitted_gaps(7);
  EXPECT_THAT(caveats_of(coverage, WallTime{}).losses, Contains(HasSubstr("and 7 more gaps")));
}

TEST_F(Output, SeveralRecordingsAreNotCalledOneProcessTree) {
  v1::Coverage coverage = ten_seconds();
  coverage.set_scoped(true);
  EXPECT_THAT(headline(coverage, WallTime{}), HasSubstr("one process tree"));
  coverage.set_recordings(2);
  coverage.set_host("db1");
  coverage.set_kernel_release("6.1.0");
  EXPECT_THAT(framed(coverage, ""), testing::Not(HasSubstr("one process tree")));
  EXPECT_THAT(foot_of(coverage), Contains("2 recordings of db1, Linux 6.1.0."));
}

TEST_F(Output, ATracepointsColumnNamesItsSystemOnlyToTellItFromAnother) {
  v1::Coverage coverage;
  coverage.set_measure("tx:dropped");
  coverage.set_count(1);
  coverage.add_other_events()->set_name("rx:dropped");
  coverage.add_other_events()->set_name("skb:kfree_skb");
  CountedTable table(coverage, {});
  table.add_row(v1::TopRow{}, {});
  EXPECT_THAT(table.finish().lines(80).at(0),
              testing::MatchesRegex(" *TX:DROPPED +RX:DROPPED +KFREE_SKB"));
}

}  // namespace
}  // namespace kheat
