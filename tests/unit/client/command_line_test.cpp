#include "client/cli/command_line.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "common/text.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

const std::vector<Command>& some_commands() {
  static const std::vector<Command> commands{
      {.name = "top", .takes = kView, .options = {{"--by", "WHAT", "", {"process", "cpu"}}}},
      {.name = "alerts", .takes = kRange | kJson},
      {.name = "alerts show", .takes = kJson, .arguments = {{"ID"}}},
  };
  return commands;
}

CommandLine parsed(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  return parse_command_line({words.begin(), words.end()}, some_commands());
}

v1::Range range_of(std::string_view line) { return Invocation(parsed(line).arguments).range(); }

TEST(CommandLine, OptionsMayComeBeforeOrAfterTheCommand) {
  EXPECT_EQ(parsed("--comm alerts -n 3 top --json").arguments.values,
            parsed("top --json --limit=3 --comm alerts").arguments.values);
  const CommandLine show = parsed("--socket show alerts --json show 7");
  EXPECT_EQ(show.command->name, "alerts show");
  EXPECT_THAT(show.arguments.values.at("ID"), testing::ElementsAre("7"));
}

TEST(CommandLine, WhatFollowsTwoDashesIsNotKheats) {
  const CommandLine line = parsed("top -- make --help -- top");
  EXPECT_FALSE(line.help);
  EXPECT_THAT(line.arguments.workload, testing::ElementsAre("make", "--help", "--", "top"));
}

TEST(CommandLine, ChoicesTakeAnyCaseAndPlurals) {
  EXPECT_EQ(Invocation(parsed("top --by Processes").arguments).value("--by"), "process");
}

TEST(CommandLine, FiltersTakeListsAndRepeats) {
  const v1::Filter filter =
      Invocation(parsed("top -p 1,2 -p 3 --cpu 0-2,5 --context user,softirq").arguments).filter();
  EXPECT_THAT(filter.pids(), testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(filter.cpus(), testing::ElementsAre(0, 1, 2, 5));
  EXPECT_THAT(filter.contexts(), testing::ElementsAre("user", "softirq"));
}

TEST(CommandLine, StandalonePidIsAScopeAndLooksAhead) {
  const Invocation invocation(parsed("top --standalone --pid 5").arguments);
  EXPECT_TRUE(invocation.filter().pids().empty());
  EXPECT_EQ(invocation.range().for_ns(), (10 * kSecond).count());
}

TEST(CommandLine, SinceALengthCountsWholeWindowsBack) {
  EXPECT_EQ(range_of("top --since 5m").last_ns(), (5 * kMinute).count());
  const v1::Range range = range_of("top --since @1000 --for 3s");
  EXPECT_EQ(range.since_unix_ns(), (1000 * kSecond).count());
  EXPECT_EQ(range.until_unix_ns(), (1003 * kSecond).count());
}

TEST(CommandLine, WrongUsageIsRefusedAsSuch) {
  for (const char* line :
       {"--json", "tpo", "top extra", "top --by", "top --by colour", "top --", "alerts show",
        "alerts --limit 3", "top --for 0", "top --since 1m --until 2m", "top --until 1m --for 2s",
        "top --standalone --since 1m", "top --standalone --file x", "top --interval 2s",
        "top --since 1m -- true", "top --frequency 999", "alerts --pid 1", "alerts shw 1",
        "top --follow --interval 100ms"}) {
    EXPECT_THROW(range_of(line), UsageError) << line;
  }
}

TEST(CommandLine, MistypedOptionIsNamedWhereverItStands) {
  for (const char* line :
       {"--sockt x alerts show 1", "alerts --sockt x show 1", "alerts show 1 --sockt x"}) {
    EXPECT_THAT([line] { parsed(line); },
                testing::ThrowsMessage<UsageError>(testing::HasSubstr("no option --sockt")));
  }
  EXPECT_EQ(parsed("-n3 top").command->name, "top");
}

TEST(CommandLine, EmptyValueIsNotTakenForTheDefault) {
  EXPECT_THROW(parse_command_line({"top", "--socket", ""}, some_commands()), UsageError);
}

RC_GTEST_PROP(CommandLine, AnyWordsParseOrAreAUsageError, ()) {
  const auto word = rc::gen::oneOf(rc::gen::element<std::string>("top", "alerts", "show", "--", "-",
                                                                 "--by", "-n", "--json=", "-fn"),
                                   rc::gen::arbitrary<std::string>());
  try {
    const CommandLine line = parse_command_line(
        *rc::gen::resize(6, rc::gen::container<std::vector<std::string>>(word)), some_commands());
    RC_ASSERT(line.command != nullptr || line.help || line.version);
  } catch (const UsageError&) {
    RC_SUCCEED();
  }
}

}  // namespace
}  // namespace kheat
