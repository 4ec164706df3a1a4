#include "daemon/config/config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr std::string_view kRuleHead = "[[alert]]\nname = \"r\"\n";

std::string refusal_of(std::string_view text) {
  try {
    parse_config(text, "k.toml");
  } catch (const UsageError& error) {
    return error.describe();
  }
  return "accepted";
}

std::string shipped_config() { return *read_file(KHEAT_FIXTURES "/../../systemd/kheatd.toml"); }

TEST(Config, ShippedFileSaysWhatTheDefaultsAre) {
  const Config shipped = parse_config(shipped_config(), "kheatd.toml");
  EXPECT_EQ(shipped.alerts.rules, Config().alerts.rules);
  EXPECT_TRUE(keys_needing_restart(shipped, Config()).empty());
  EXPECT_FALSE(shipped.http.listen);
}

TEST(Config, SampledCpusAreThoseListedAndThoseThatEnabledRulesOnCpuTimeName) {
  const auto cpus_in = [](const std::string& text) {
    return parse_config(text, "k.toml").sampling.cpus;
  };
  EXPECT_EQ(cpus_in(""), CpuChoice{});
  for (const char* list : {R"("0-2, 5")", "[0, 1, 2, 5]", R"(["0-2", "5"])"}) {
    EXPECT_EQ(cpus_in(std::string("[sampling]\ncpus = ") + list), (CpuChoice{{{0, 1, 2, 5}}}));
  }
  EXPECT_THAT(refusal_of("[sampling]\ncpus = []"), HasSubstr("names no CPU"));
  EXPECT_THAT(refusal_of("[sampling]\ncpus = \"3-1\""), HasSubstr("k.toml:2"));

  const std::string rule = std::string(kRuleHead) + "above = \"5%\"\n";
  EXPECT_THAT(cpus_in(rule + "cpu = \"2-3\"").named, testing::ElementsAre(2, 3));
  for (const char* rest :
       {"cpu = \"any\"", "cpu = 2\nenabled = false", "cpu = 2\nmeasure = \"interrupts\""}) {
    EXPECT_EQ(cpus_in(rule + rest), CpuChoice{}) << rest;
  }
}

TEST(Config, EveryExampleInTheShippedFileIsValid) {
  const std::string shipped = shipped_config();
  std::string uncommented;
  for (const std::string_view line : split(shipped, '\n')) {
    // The token of [http] would be read.
    const bool example = line.starts_with('#') && !line.starts_with("# ") &&
                         line.find("metrics.token") == std::string_view::npos;
    uncommented += std::string(line.substr(example ? 1 : 0)) + '\n';
  }
  const Config config = parse_config(uncommented, "kheatd.toml");
  EXPECT_EQ(config.alerts.sinks.size(), 6U);
  EXPECT_EQ(config.history.max_bytes, Config().history.max_bytes);
  EXPECT_EQ(config.history.keep, Config().history.keep);
  EXPECT_TRUE(keys_needing_restart(config, Config()).empty());
}

TEST(Config, WindowsFilesAndLooseSpellingsWork) {
  const Config config = parse_config(
      "\xef\xbb\xbf[Sampling]\r\nfrequency = \"49 Hz\"\r\n[history]\r\nmax-size = \"1.5GiB\"\r\n"
      "[[alert]]\r\nname = \"r\"\r\nmodule = \"nf-tables\"\r\nabove = \"25 %\"\r\nfor = \"2 "
      "min\"\r\n"
      "cpu = [2, 3]\r\ncontext = \"softirq, HardIRQ\"\r\n",
      "k.toml");
  EXPECT_EQ(config.sampling.frequency, 49U);
  EXPECT_EQ(config.history.max_bytes, 3U << 29U);
  ASSERT_EQ(config.alerts.rules.size(), 1U);
  const AlertRule& rule = config.alerts.rules[0];
  EXPECT_TRUE(rule.watches({ImageKind::module, "nf_tables"}));
  EXPECT_EQ(describe(rule), "above 25% on a single CPU in softirq and hardirq for 2 min");
  EXPECT_EQ(rule.cpus, (std::vector<unsigned>{2, 3}));
}

TEST(Config, ErrorsNameFileLineAndKeyAndSuggestTheNearest) {
  EXPECT_THAT(refusal_of(std::string(kRuleHead) + "abve = \"25%\""),
              AllOf(HasSubstr("k.toml:3"), HasSubstr("alert.abve"), HasSubstr("mean \"above\"")));
  EXPECT_THAT(refusal_of("\n[[alerts]]"),
              AllOf(HasSubstr("k.toml:2"), HasSubstr("mean \"alert\"")));
  EXPECT_THAT(refusal_of("frequency = 9"), HasSubstr("[sampling]"));
  EXPECT_THAT(refusal_of("[history]\nkeep = 7 days"),
              AllOf(HasSubstr("k.toml:2"), HasSubstr("keep")));
}

TEST(Config, WhatIsNotTomlIsRefusedWithItsLineACauseAndAFix) {
  for (const std::string text : {"\xff\xfe[", "a = “b”", "a = \"\xe9\"", "```toml", "; note"}) {
    EXPECT_THAT(refusal_of(text), AllOf(HasSubstr("k.toml:1"), HasSubstr("\ncause: "),
                                        HasSubstr("\nfix:   write TOML in UTF-8")));
  }
}

TEST(Config, TheRateIsAutomaticOnlyIfThatIsAskedFor) {
  EXPECT_FALSE(parse_config("", "k.toml").sampling.auto_rate);
  const CollectorOptions automatic =
      parse_config("[sampling]\nfrequency = ' Auto'", "k.toml").sampling;
  EXPECT_EQ(std::pair(automatic.auto_rate, automatic.frequency), std::pair(true, 99U));
  EXPECT_THAT(refusal_of("[sampling]\nfrequency = 'adaptive'"), HasSubstr(R"(write "auto", or)"));
}

TEST(Config, EachMistakeIsRefusedWithItsCause) {
  const std::string rule = std::string(kRuleHead) + "above = \"25%\"\n";
  const std::string push = "[[push]]\ntype = 'otlp'\nurl = 'http://c'\n";
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"[sampling]\nfrequency = 0", "from 1 to 10000"},
      {"[sampling]\nfrequency = 9.5", "not a whole number"},
      {"[sampling]\nfrequency = 9\nFrequency = 8", "set twice"},
      {"sampling = 3", "not a section"},
      {"[history]\nmax_size = 512", "with its unit"},
      {"[trace]\nalways = [\"latncy\"]", "\"latency\""},
      {"[trace]\nevents = [\"page-fault\"]", "page-faults"},
      {"[trace]\nevents = [\"sched:*\"]", "one event"},
      {"[trace]\nevents = ['r1', 'r2', 'r3', 'r4', 'r5', 'r6', 'r7', 'r8', 'r9']", "more than 8"},
      {"[http]\npprof = true", "no \"listen\""},
      {"[http]\nlisten = 1\ntoken_file = \"/no/such\"", "no such file"},
      {std::string(kRuleHead), "no \"above\""},
      {std::string(kRuleHead) + "above = 25", "no unit"},
      {rule + rule, "is taken"},
      {rule + "for = \"2h\"", "from 1 s to 1 h"},
      {rule + "floor = \"5%\"", "only a multiple"},
      {rule + "module = \"user:nginx\"", "cannot watch"},
      {rule + "subsystem = \"mm\"", "use one of block, crypto"},
      {rule + "finding = \"kernel-time\"", "not a finding that rules can watch"},
      {rule + "finding = \"*\"\nexclude = \"zfs\"", "not a finding"},
      {rule + "finding = \"*\"\nmeasure = \"waits\"", "not told apart by finding"},
      {rule + "function = []", "names no function"},
      {rule + "cgroup = \"\"", "a pattern has 1 to"},
      {std::string(kRuleHead) + "above = \"100%\"\ncpu = 1", "all of a single CPU"},
      {rule + "context = \"user\"", "not a context"},
      {rule + "measure = \"latency\"", "use one of cpu, waits, interrupts"},
      {rule + "measure = \"vm-exits\"", "no module is charged"},
      {rule + "measure = \"waits\"\ncontext = \"softirq\"", "not told apart"},
      {rule + "measure = \"waits\"\ncpu = 1", "cannot be tested for waits"},
      {std::string(kRuleHead) + "above = \"5% of host\"\nmeasure = \"waits\"", "one thread's time"},
      {std::string(kRuleHead) + "above = \"1 GHz\"\nmeasure = \"interrupts\"", "cannot test for"},
      {std::string(kRuleHead) + "above = \"500/s\"", "cannot test for 500/s"},
      {"[[sink]]\ntype = \"webhook\"\nurl = \"file:///x\"", "not an http"},
      {"[[sink]]\ntype = \"command\"\ncommand = \"a | b\"", "no shell"},
      {"[[sink]]\ntype = \"command\"\ncommand = \"a\"\nuser = \"root\"", "never run as root"},
      {"[[push]]\nurl = 'http://c'", "no \"type\""},
      {"[[push]]\ntype = 'pprof'\nurl = 'http://c'", "otlp"},
      {"[[push]]\ntype = 'otlp'", "no \"url\""},
      {"[[push]]\ntype = 'otlp'\nurl = 'c:4318'", "not an http"},
      {"[[push]]\ntype = 'otlp'\nurl = 'http://c/v1/traces'", "leave out /v1/traces"},
      {"[[push]]\ntype = 'otlp'\nurl = 'http://c/v1/logs/'", "leave out /v1/logs"},
      {push + "interval = '1h'", "from 1 s to 10 min"},
      {push + "interval = 1.5", "whole number of seconds"},
      {push + push + push + push + push, "more than 4 pushes"},
      {std::string(10000, 'a'), "longer than"},
  };
  for (const auto& [text, cause] : mistakes) EXPECT_THAT(refusal_of(text), HasSubstr(cause));
}

TEST(Config, EnabledRuleKeepsItsTraceOn) {
  const std::string rule = std::string(kRuleHead) + "above = \"50%\"\nmeasure = \"Waits\"\n";
  const std::string trace = "[trace]\nalways = [\"irq\"]\n";
  EXPECT_THAT(parse_config(rule + trace, "k.toml").trace.always,
              testing::ElementsAre("irq", "latency"));
  EXPECT_THAT(parse_config(rule + "enabled = false", "k.toml").trace.always, testing::IsEmpty());
}

TEST(Config, LimitsOfHistoryThatReadTwoWaysAreRefusedWithBothReadings) {
  for (const auto& [line, fix] : std::vector<std::pair<std::string, std::string>>{
           {R"(keep = "1M")", "1min or 1mo"},
           {"keep = 90", R"("90 days")"},
           {"keep = 7", R"("7 days")"},
           {R"(keep = "1.000 days")", R"("1 days" or "1000 days")"},
           {R"(keep = "1,095d")", R"("1.0950d" or "1095d")"},
           {R"(max_size = "2.000 MB")", R"("2 MB" or "2000 MB")"},
           {R"(max_size = "1,500 GB")", R"("1.5 GB" or "1500 GB")"}}) {
    EXPECT_THAT(refusal_of("[history]\n" + line), AllOf(HasSubstr("ambiguous"), HasSubstr(fix)));
  }
}

TEST(Config, LimitsOfHistoryThatReadOneWayAreTaken) {
  const auto history = [](const std::string& line) {
    return parse_config("[history]\n" + line, "k").history;
  };
  EXPECT_EQ(history(R"(keep = "1 month")").keep, 30 * kDay);
  EXPECT_EQ(history(R"(keep = "6mo")").keep, 180 * kDay);
  EXPECT_EQ(history(R"(keep = "10y")").keep, 3650 * kDay);
  EXPECT_EQ(history(R"(keep = "30m")").keep, 30 * kMinute);
  EXPECT_EQ(history("keep = 604800").keep, 7 * kDay);
  for (const std::string size : {"500 Mb", "500mb", "500M", "0.500 GB", "500000000"}) {
    EXPECT_EQ(history("max_size = \"" + size + '"').max_bytes, 500'000'000U) << size;
  }
  EXPECT_EQ(refusal_of(std::string(kRuleHead) + "above = \"25%\"\nfor = \"5M\""), "accepted");
}

TEST(Config, RulesReplaceTheDefaultAndAnEmptyListLeavesNone) {
  EXPECT_EQ(parse_config("", "k").alerts.rules,
            (std::vector{hot_module_rule(), harmful_finding_rule()}));
  EXPECT_TRUE(parse_config("alert = []", "k").alerts.rules.empty());
}

TEST(Config, SinksNameHoldsNoSecretOfItsUrl) {
  const std::string sink =
      "[[sink]]\ntype = \"webhook\"\nurl = \"https://u:secret@chat:8/T0/secret\"\n";
  const Config config = parse_config(sink + sink, "k");
  EXPECT_EQ(config.alerts.sinks[0].name, "webhook@chat:8");
  EXPECT_EQ(config.alerts.sinks[1].name, "webhook@chat:8-2");
}

TEST(Config, DamagedFileIsReadOrRefusedByLine) {
  const std::string whole = "[sampling]\nfrequency = 9\n" + std::string(kRuleHead) +
                            "above = \"25%\"\nexclude = [\"a\"]\n";
  EXPECT_TRUE(rc::check([&whole](char byte) {
    std::string text = whole;
    text[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size()))] = byte;
    const std::string outcome = refusal_of(text);
    RC_ASSERT(outcome == "accepted" || outcome.starts_with("error: k.toml:"));
  }));
}

}  // namespace
}  // namespace kheat
