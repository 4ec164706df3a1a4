#include "client/output/why_text.h"

#include <gmock/gmock.h>

#include "common/text.h"
#include "kheat/v1/why.pb.h"

namespace kheat {
namespace {

TEST(WhyText, AProcessNameStaysTextAndOneWordOfTheCommand) {
  const std::string name = "it's $(x)\x1b[2J";
  v1::WhyAnswer answer;
  v1::Finding& finding = *answer.add_rows();
  finding.set_summary(std::string(30, 'a') + ' ' + name + ' ' + std::string(60, 'b'));
  finding.add_processes()->set_name(name);
  finding.add_changes()->set_what(name);
  for (const std::string& word : {std::string("tree"), std::string("--comm"), name}) {
    finding.add_command(word);
  }
  const std::string text =
      why_text(answer, {.options = {"--standalone"}, .has_history = false}, {});
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
  EXPECT_THAT(text, testing::HasSubstr(R"(kheat tree --comm 'it'\''s $(x)\x1b[2J' --standalone)"));
  for (const std::string_view line : split(text, '\n')) EXPECT_LE(line.size(), 80) << line;
}

TEST(WhyText, ANameThatZshWouldExpandIsQuoted) {
  v1::WhyAnswer answer;
  answer.add_rows()->add_command("=ls");
  EXPECT_THAT(why_text(answer, {.has_history = false}, {}), testing::HasSubstr("kheat '=ls'\n"));
}

TEST(WhyText, TheCommandNamesNoTimeAfterTheEndOfTheData) {
  const WallTime end = WallTime(20'000 * kDay + 12h + 30s + 400ms);
  v1::WhyAnswer answer;
  answer.mutable_coverage()->set_from_unix_ns(ns_of(end - 10s));
  answer.mutable_coverage()->set_to_unix_ns(ns_of(end));
  answer.add_rows()->add_command("top");
  EXPECT_THAT(why_text(answer, {}, end), testing::ContainsRegex("kheat top --since ..:..:20\n"));
  EXPECT_THAT(why_text(answer, {.ends_early = true}, end),
              testing::ContainsRegex("--until ..:..:30\n"));
}

}  // namespace
}  // namespace kheat
