#include "daemon/query/source/source_archive.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "common/source_place.h"
#include "daemon/export/export.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Debug information in which each byte is a line of its own, in a function "at_OFFSET" that is
// inlined at line 1. libc has none.
struct EveryByteInlined {
  std::vector<std::string> asked;

  code::LocateFunction locator() {
    return [this](const code::LocatingJob& job) -> code::Locations {
      asked.push_back(job.image.image);
      if (job.image.image == "libc") {
        return {.problem = "it has no DWARF", .fix = job.wants_fix ? "Install libc6-dbg." : ""};
      }
      code::Locations found{.texts = {"a.c"}};
      for (const code::FunctionSites& function : job.functions) {
        for (const std::uint64_t site : function.sites) {
          found.sites.push_back({{.line = 1},
                                 {.name = static_cast<std::uint32_t>(found.texts.size()),
                                  .line = static_cast<std::uint32_t>(site)}});
          found.texts.push_back(fmt::format("at_{}", site));
        }
      }
      return found;
    };
  }

  v1::ExportAnswer folded(const Past& past, v1::Filter filter = {}) {
    v1::ExportRequest request;
    request.set_format("folded");
    filter.set_inline_frames(true);
    *request.mutable_filter() = filter;
    return export_view(request, past.input(), {.locate = locator()});
  }

  v1::TopAnswer top(const Past& past, const v1::TopRequest& request) {
    return view_with_source(past.input(), request.filter(), request.by(), locator(),
                            [&](const QueryInput& input) { return top_view(request, input); });
  }
};

TEST(SourceArchive, AReturnAddressIsLookedUpOneByteEarlierThanTheSameAddressAsALeaf) {
  Past past;
  past.add({{"app:f@64+5", 1, Context::user}, {"app:f@64+5 app:g@96+2", 2, Context::user}});
  EXPECT_EQ(EveryByteInlined().folded(past).content(),
            "worker;f;at_68;g;at_98 2\nworker;f;at_69 1\n");
}

TEST(SourceArchive, AnInterruptedInstructionIsNoReturnAddress) {
  Past past;
  past.add({{"app:f@64+5 copy@200+4 asm_exc_page_fault@300+1 fault@400+3"}});
  EXPECT_EQ(EveryByteInlined().folded(past).content(),
            "worker;f;at_69;copy_[k];at_204_[k];asm_exc_page_fault_[k];at_300_[k];fault_[k];"
            "at_403_[k] 1\n");
}

TEST(SourceArchive, EachImageThatMatchesIsAskedAboutOnceAndOnlyOnRequest) {
  Past past;
  for (int i = 0; i < 3; ++i) {
    past.add({{"app:f@64+5", 1, Context::user, 1}, {"other:f@64+5", 1, Context::user, 2}});
  }
  EveryByteInlined debug;
  debug.top(past, {});
  EXPECT_THAT(debug.asked, IsEmpty());
  v1::Filter filter;
  filter.add_pids(1);
  EXPECT_EQ(debug.folded(past, filter).content(), "worker;f;at_69 3\n");
  EXPECT_THAT(debug.asked, ElementsAre("app"));
}

TEST(SourceArchive, TopMarksInlinedFunctionsAndTheFilterFindsThem) {
  Past past;
  past.add({{"app:f@64+5", 3, Context::user}, {"app:f@64+6", 1, Context::user}});
  v1::TopRequest request;
  request.mutable_filter()->set_inline_frames(true);
  request.mutable_filter()->add_functions("at_69");
  const v1::TopAnswer answer = EveryByteInlined().top(past, request);
  EXPECT_THAT(row_names(answer), ElementsAre("at_69", "f"));
  EXPECT_TRUE(answer.rows(0).inlined());
  EXPECT_EQ(answer.rows(0).self(), 3U);
  EXPECT_FALSE(answer.rows(1).has_inlined());
  EXPECT_EQ(answer.rows(1).total(), 3U);
}

TEST(SourceArchive, CodeWithoutLinesKeepsItsRowAndTheAnswerSaysWhatToInstall) {
  Past past;
  past.add({{"app:f@64+5", 3, Context::user}, {"libc:memcpy@8+1", 1, Context::user}});
  v1::TopRequest request;
  request.set_by("line");
  const v1::TopAnswer answer = EveryByteInlined().top(past, request);
  EXPECT_EQ(name_with_place(answer.rows().at(0)), "at_69 (a.c:69)");
  EXPECT_EQ(name_with_place(answer.rows().at(1)), "memcpy");
  EXPECT_THAT(answer.coverage().bounds().at(0).notice(),
              HasSubstr("25% of this, in libc: it has no DWARF. Install libc6-dbg."));
}

TEST(SourceArchive, WhatIsInlinedIntoTheSchedulerDidNotAskToWait) {
  Past past;
  add_measured(past, kWaits, {{"xfs/flush@64+5 schedule@200+4", 1, kTenth}});
  v1::TopRequest request;
  request.mutable_filter()->set_inline_frames(true);
  request.mutable_filter()->set_measure("waits");
  const v1::TopAnswer answer = EveryByteInlined().top(past, request);
  EXPECT_EQ(answer.rows().at(0).name(), "at_68");
  EXPECT_EQ(answer.rows().at(0).self(), 1U);
}

TEST(SourceArchive, AnAnswerThatPointsOutsideItsTextsIsNotUsed) {
  Past past;
  past.add({{"app:f@64+5", 1, Context::user}});
  v1::ExportRequest request;
  request.set_format("folded");
  request.mutable_filter()->set_inline_frames(true);
  const auto subverted = [](const code::LocatingJob& /*job*/) {
    return code::Locations{.texts = {"a.c"}, .sites = {{{.line = 1}, {.name = 9, .line = 1}}}};
  };
  const v1::ExportAnswer answer = export_view(request, past.input(), {.locate = subverted});
  EXPECT_EQ(answer.content(), "worker;f 1\n");
  EXPECT_THAT(answer.coverage().bounds().at(0).notice(), HasSubstr("makes no sense"));
}

}  // namespace
}  // namespace kheat
