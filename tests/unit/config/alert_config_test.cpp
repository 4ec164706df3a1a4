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
