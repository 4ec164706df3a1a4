#include "common/text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "common/error.h"

namespace kheat {
namespace {

using testing::ElementsAre;

TEST(Text, ValidUtf8KeepsGoodTextAndSpellsOutTheRest) {
  EXPECT_EQ(valid_utf8("naïve 日本\n"), "naïve 日本\n");
  EXPECT_EQ(valid_utf8("half\xe6\x97"), "half\\xe6\\x97");
  EXPECT_EQ(valid_utf8("\xc0\xaf"), "\\xc0\\xaf");
  EXPECT_EQ(valid_utf8("\xed\xa0\x80"), "\\xed\\xa0\\x80");
}

TEST(Text, ValidUtf8KeepsTheFirstAndLastCharacterOfEachRange) {
  for (const char* text :
       {"\x7f", "\xc2\x80", "\xdf\xbf", "\xe0\xa0\x80", "\xed\x9f\xbf", "\xee\x80\x80",
        "\xef\xbf\xbf", "\xf0\x90\x80\x80", "\xf4\x8f\xbf\xbf"}) {
    EXPECT_EQ(valid_utf8(text), text);
  }
}

TEST(Text, ValidUtf8SpellsOutOverlongFormsSurrogatesAndValuesBeyondUnicode) {
  EXPECT_EQ(valid_utf8("\xc1\xbf"), R"(\xc1\xbf)");
  EXPECT_EQ(valid_utf8("\xe0\x9f\xbf"), R"(\xe0\x9f\xbf)");
  EXPECT_EQ(valid_utf8("\xf0\x8f\xbf\xbf"), R"(\xf0\x8f\xbf\xbf)");
  EXPECT_EQ(valid_utf8("\xed\xbf\xbf"), R"(\xed\xbf\xbf)");
  EXPECT_EQ(valid_utf8("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");
  EXPECT_EQ(valid_utf8("\xf8\x88\x80\x80\x80"), R"(\xf8\x88\x80\x80\x80)");
}

TEST(Text, ABadByteDoesNotSwallowTheTextAfterIt) {
  EXPECT_EQ(valid_utf8("\xffok"), R"(\xffok)");
  EXPECT_EQ(valid_utf8("\x80é"), R"(\x80é)");
  EXPECT_EQ(valid_utf8("\xe6ok"), R"(\xe6ok)");
  EXPECT_EQ(valid_utf8("\xf0\x9f\x98日"), R"(\xf0\x9f\x98日)");
}

TEST(Text, PrintableCannotSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
}

RC_GTEST_PROP(Text, CleanTextStaysAsItIs, (const std::string& bytes)) {
  RC_ASSERT(valid_utf8(valid_utf8(bytes)) == valid_utf8(bytes));
  RC_ASSERT(printable(printable(bytes)) == printable(bytes));
}

TEST(Text, AQuoteEndsWithinEightyBytesAndBetweenCharacters) {
  const std::string head(77, 'a');
  EXPECT_EQ(in_quotes(""), R"("")");
  EXPECT_EQ(in_quotes(head + "日本"), '"' + head + "日\"");
  EXPECT_EQ(in_quotes(head + "😀"), '"' + head + '"');
  EXPECT_EQ(in_quotes(std::string(90, '\x80')), '"' + std::string(80, '\x80') + '"');
}

TEST(Text, ThousandsAreGrouped) {
  EXPECT_EQ(with_commas(999), "999");
  EXPECT_EQ(with_commas(1234567), "1,234,567");
}

TEST(Text, NearMatchesComeNearestFirst) {
  EXPECT_THAT(near_matches("frequncy", {"disable", "frequency"}), ElementsAre("frequency"));
  EXPECT_THAT(near_matches("zzzzzz", {"disable", "frequency"}), ElementsAre());
}

TEST(CpuList, ReadsRangesInAnyOrder) {
  EXPECT_THAT(parse_cpu_list("8, 0-2,1\n"), ElementsAre(0, 1, 2, 8));
  EXPECT_THAT(parse_cpu_list("\n"), ElementsAre());
}

TEST(CpuList, IsWrittenInRanges) { EXPECT_EQ(name_cpus({0, 2, 3, 4, 7, 8}), "CPUs 0,2-4,7-8"); }

TEST(CpuList, RefusesWhatIsNoList) {
  for (const char* text : {"3-1", "-1", "a", "0-99999999", "1-2-3"}) {
    EXPECT_THROW(parse_cpu_list(text), UsageError) << text;
  }
}

RC_GTEST_PROP(CpuList, GivesBackWhatWasListed, (const std::set<std::uint8_t>& cpus)) {
  std::string text;
  for (const unsigned cpu : cpus) text += std::to_string(cpu) + ",";
  RC_ASSERT(parse_cpu_list(text) == std::vector<unsigned>(cpus.begin(), cpus.end()));
  RC_ASSERT(parse_cpu_list(format_cpu_list(parse_cpu_list(text))) == parse_cpu_list(text));
}

}  // namespace
}  // namespace kheat
