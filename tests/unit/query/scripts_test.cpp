// Frames of scripts, in each view.

#include <gmock/gmock.h>

#include "common/error.h"
#include "common/source_place.h"
#include "daemon/export/export.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/views/annotate.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

template <typename Rows>
std::vector<std::string> placed_names(const Rows& rows) {
  std::vector<std::string> names;
  for (const auto& row : rows) names.push_back(name_with_place(row));
  return names;
}

// Each window has a catalog of its own.
Past bakery() {
  Past past;
  for (int i = 0; i < 2; ++i) {
    past.add({{"main|/s/bake.py|1|2 knead|/s/bake.py|10|12", 20, Context::user},
              {"main|/s/bake.py|1|2 knead|/s/bake.py|10|13", 10, Context::user},
              {"main|/s/bake.py|1|3 knead|/s/bake.py|10|14 libc:write xfs/xfs_write", 40},
              {"main|/s/bake.py|1|2 knead|/s/bake.py|10|12 handle_softirqs xfs/xfs_end_io", 5,
               Context::softirq}});
  }
  return past;
}

Past scripts_of_one_name() {
  Past past;
  past.add({{"run|/a/app.py|1|2", 4, Context::user},
            {"run|/b/app.py|1|2", 3, Context::user},
            {"run|/b/app.py|7|8", 2, Context::user},
            {"app:run", 1, Context::user}});
  return past;
}

v1::TreeAnswer callers_tree(const Past& past, const std::string& function) {
  v1::TreeRequest request;
  request.set_callers(function);
  return tree_view(request, past.input());
}

TEST(Scripts, TopHasOneRowForAllLinesOfAFunction) {
  const v1::TopRow knead = row_named(top_view({}, bakery().input()), "knead");
  EXPECT_EQ(name_with_place(knead), "knead (/s/bake.py:10)");
  EXPECT_EQ(knead.kind(), "python");
  EXPECT_EQ(knead.module(), "[python]");
  EXPECT_EQ(knead.self(), 60U);
  EXPECT_EQ(knead.total(), 150U);
}

TEST(Scripts, FunctionsOfOneNameStayApartInTopAndDiff) {
  const Past past = scripts_of_one_name();
  const std::vector<std::string> all{"run (/a/app.py:1)", "run (/b/app.py:1)", "run (/b/app.py:7)",
                                     "run"};
  EXPECT_EQ(placed_names(top_view({}, past.input()).rows()), all);
  EXPECT_EQ(placed_names(diff_view({}, past.input(), past.input()).rows()), all);
}

TEST(Scripts, AFunctionIsChosenByItsNameItsFileOrItsPlace) {
  const Past past = scripts_of_one_name();
  const auto roots = [&](const std::string& name) {
    return placed_names(callers_tree(past, name).rows());
  };
  EXPECT_EQ(roots("run").size(), 4U);
  EXPECT_EQ(roots("python:run").size(), 3U);
  EXPECT_THAT(roots("a/app.py:run"), ElementsAre("run (/a/app.py:1)"));
  EXPECT_THAT(roots("run (app.py:7)"), ElementsAre("run (/b/app.py:7)"));
  EXPECT_THAT(roots("run (app.py:8)"), ElementsAre("run (/b/app.py:7)"));
  EXPECT_THAT(roots("user:[python]:run (/b/app.py:1)"), ElementsAre("run (/b/app.py:1)"));
  EXPECT_THROW(roots("pp.py:run"), Error);
}

TEST(Scripts, TheFilterSeesAFileOnlyWhenItAsksForOne) {
  const auto matched = [](const std::string& glob) {
    v1::TopRequest request;
    request.mutable_filter()->add_functions(glob);
    return top_view(request, scripts_of_one_name().input()).matched();
  };
  EXPECT_EQ(matched("run"), 10U);
  EXPECT_EQ(matched("*app*"), 0U);
  EXPECT_EQ(matched("* (/b/*)"), 5U);
}

TEST(Scripts, TreeOfAModuleHasTheLinesThatCallIt) {
  v1::TreeRequest request;
  request.mutable_filter()->add_modules("xfs");
  request.set_limit(4);
  const v1::TreeAnswer answer = tree_view(request, bakery().input());
  EXPECT_THAT(placed_names(answer.rows()),
              ElementsAre("main (/s/bake.py:3)", "knead (/s/bake.py:14)", "write", "xfs_write"));
  EXPECT_EQ(answer.rows(1).first_line(), 10U);
  EXPECT_THAT(placed_names(answer.script_lines()), ElementsAre("knead (/s/bake.py:14)"));
  EXPECT_DOUBLE_EQ(answer.script_lines(0).cores(), 0.4);
}

TEST(Scripts, CallersAreLinesAndTheirRootIsTheWholeFunction) {
  const v1::TreeAnswer answer = callers_tree(bakery(), "knead");
  EXPECT_THAT(placed_names(answer.rows()),
              ElementsAre("knead (/s/bake.py:10)", "main (/s/bake.py:3)", "main (/s/bake.py:2)"));
  EXPECT_EQ(answer.rows(0).total(), 150U);
}

TEST(Scripts, ALineIsChargedForWhatItCallsAndNotForInterrupts) {
  v1::TopRequest request;
  request.set_by("line");
  request.set_limit(4);
  const v1::TopAnswer answer = top_view(request, bakery().input());
  EXPECT_THAT(placed_names(answer.rows()),
              ElementsAre("knead (/s/bake.py:14)", "knead (/s/bake.py:12)", "knead (/s/bake.py:13)",
                          "xfs_end_io"));
  EXPECT_EQ(answer.rows(0).charged(), 80U);
  EXPECT_EQ(answer.rows(0).self(), 0U);
  EXPECT_EQ(answer.rows(1).charged(), 40U);
  EXPECT_EQ(answer.rows(1).total(), 50U);
}

TEST(Scripts, AnnotationIsByLineAndDisassemblesNothing) {
  v1::AnnotateRequest request;
  request.set_function("knead");
  request.set_limit(2);
  const v1::AnnotateAnswer answer = annotate_view(request, bakery().input(), {});
  EXPECT_EQ(name_with_place(answer), "knead (/s/bake.py:10)");
  EXPECT_EQ(answer.self(), 60U);
  EXPECT_EQ(answer.charged(), 140U);
  ASSERT_EQ(answer.source_size(), 3);
  EXPECT_EQ(answer.source(2).charged(), 80U);
  ASSERT_EQ(answer.rows_size(), 2);
  EXPECT_EQ(answer.rows(0).line(), 12U);
  EXPECT_EQ(answer.rows(1).line(), 14U);
}

TEST(Scripts, AnAmbiguousAnnotationOffersEachPlace) {
  v1::AnnotateRequest request;
  request.set_function("b/app.py:run");
  try {
    annotate_view(request, scripts_of_one_name().input(), {});
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.fix(), "choose one of 'run (/b/app.py:1)', 'run (/b/app.py:7)'");
  }
}

TEST(Scripts, FoldedLinesHavePlacesAndStayText) {
  Past past;
  past.add({{"<module>|/a;b\033.py|1|2 k;n|c.py|3|0", 4, Context::user}});
  EXPECT_EQ(export_folded({}, past.input()).content(),
            "worker;<module> (/a:b\\x1b.py:2);k:n (c.py:0) 4\n");
}

TEST(Scripts, AModuleAndAFindingNameTheLinesBehindThem) {
  Past past;
  for (int i = 0; i < 5; ++i) past.add({{"save|/db.py|4|6 libc:write xfs/xfs_write", 90}});
  v1::ModuleRequest request;
  request.set_name("xfs");
  EXPECT_THAT(placed_names(module_view(request, past.input(), {}).script_lines()),
              ElementsAre("save (/db.py:6)"));
  const v1::WhyAnswer why = why_view({}, past.input());
  ASSERT_EQ(why.rows_size(), 1);
  EXPECT_THAT(placed_names(why.rows(0).script_lines()), ElementsAre("save (/db.py:6)"));
  EXPECT_DOUBLE_EQ(why.rows(0).script_lines(0).cores(), 0.9);
}

TEST(Scripts, WaitsHaveTheLinesThatWait) {
  Past past;
  add_measured(past, kWaits,
               {{"save|/db.py|4|6 xfs/flush schedule", 1, kTenth},
                {"save|/db.py|4|7 xfs/flush schedule", 1, 2 * kTenth}});
  v1::LatencyRequest request;
  request.set_stacks(2);
  const v1::LatencyAnswer answer = latency_view(request, past.input());
  EXPECT_THAT(answer.rows().at(0).stacks().at(0).frames(),
              ElementsAre("schedule", "flush [xfs]", "save (/db.py:7)"));

  v1::TopRequest top;
  top.set_by("line");
  top.set_limit(2);
  top.mutable_filter()->set_measure("waits");
  EXPECT_THAT(placed_names(top_view(top, past.input()).rows()),
              UnorderedElementsAre("save (/db.py:6)", "save (/db.py:7)"));
}

TEST(Scripts, AReportHoldsFilesOnlyAsText) {
  Past past;
  past.add({{"run|</script>.py|1|2", 4, Context::user}});
  v1::ExportRequest request;
  request.set_format("html");
  const std::string page = export_view(request, past.input()).content();
  EXPECT_THAT(page, HasSubstr(R"({"file":"\u003c/script>.py","kind":"python","line":1})"));
  EXPECT_THAT(page, HasSubstr(R"("nodeLines":[0,2])"));
}

}  // namespace
}  // namespace kheat
