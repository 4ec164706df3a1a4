#include "daemon/config/alert_config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kheat {
namespace {

std::vector<std::string> alert_warnings_of(const std::string& text) {
  const Config config = parse_config(text, "k.toml");
  return alert_warnings(config.alerts, config.sampling);
}

TEST(AlertConfig, WhatCannotWorkOnThisHostIsValidAndWarnedOf) {
  EXPECT_THAT(alert_warnings_of(""), testing::IsEmpty());
  EXPECT_THAT(alert_warnings_of(R"(
      sampling.disable = ["cycles"]
      alert = [{name = "a", above = "5%", cpu = 60000}, {name = "b", above = "1 GHz"}]
      sink = [{type = "command", command = "/no/such", user = "no-such"},
              {type = "command", command = "true"}])"),
              testing::ElementsAre(testing::HasSubstr("CPU 60000"), testing::HasSubstr("cycles"),
                                   testing::HasSubstr("no user"), testing::HasSubstr("/no/such")));
}

TEST(AlertConfig, OwnRulesWatchOnlyWhatTheyName) {
  const std::string text = R"(alert = [
      {name = "hot-module", module = "*", above = "4x usual", floor = "25%"},
      {name = "b", cgroup = "db", function = 'f(int, int)', above = "5%", context = "user"}])";
  const std::vector<AlertRule> rules = parse_config(text, "k.toml").alerts.rules;
  ASSERT_EQ(rules.size(), 2U);
  EXPECT_FALSE(rules[0].watches({ImageKind::builtin, "ext4"}));
  EXPECT_EQ(rules[1].patterns, (SubjectPatterns{{SubjectKey::function, {"f(int, int)"}},
                                                {SubjectKey::cgroup, {"db"}}}));
  EXPECT_EQ(describe(rules[1]), "above 5% in user in cgroup db for 10 s");
}

TEST(AlertConfig, ShippedFileSpellsOutTheDefaultRules) {
  const std::string file = KHEAT_FIXTURES "/../../systemd/kheatd.toml";
  EXPECT_EQ(load_config({.config = file}).alerts.rules, AlertOptions().rules);
}

TEST(AlertConfig, InstanceIsAlertmanagersAndKnowsOnlyTheHost) {
  const auto sink = [](const std::string& type, const std::string& instance) {
    return parse_config(
        "[[sink]]\nurl = 'http://am'\ntype = '" + type + "'\ninstance = '" + instance + "'",
        "k.toml");
  };
  EXPECT_EQ(sink("alertmanager", "{host}:9477").alerts.sinks.at(0).instance, "{host}:9477");
  EXPECT_THROW(sink("alertmanager", "{hostname}"), UsageError);
  EXPECT_THROW(sink("webhook", "db1"), UsageError);
}

}  // namespace
}  // namespace kheat
