#include "client/output/alert_check.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/output/alert_text.h"

namespace kheat {
namespace {

v1::AlertsAnswer firing_with(const std::vector<std::string>& severities) {
  v1::AlertsAnswer answer;
  answer.add_rules()->set_state("ok");
  for (const std::string& severity : severities) {
    v1::Alert& alert = *answer.add_rows();
    alert.set_state("firing");
    alert.set_severity(severity);
    alert.set_summary("zfs is hot");
  }
  return answer;
}

TEST(AlertCheck, EveryFiringAlertIsCriticalUnlessItsSeverityIsMapped) {
  const CheckResult plain = check_alerts(firing_with({"info"}));
  EXPECT_EQ(plain.status, 2);
  EXPECT_EQ(plain.line, "KHEAT CRITICAL - zfs is hot | firing=1 blind=0\n");

  const SeverityStatuses mapped = parse_severity_statuses({"Info = OK", "warning=1"});
  EXPECT_EQ(check_alerts(firing_with({"info"}), mapped).status, 0);
  EXPECT_THAT(check_alerts(firing_with({"warning", "info"}), mapped).line,
              testing::StartsWith("KHEAT WARNING"));
  EXPECT_EQ(check_alerts(firing_with({"critical", "warning"}), mapped).status, 2);
  for (const char* wrong : {"info", "info=4", "loud=1", "info=1=2", "info=0,"}) {
    EXPECT_THROW(parse_severity_statuses({wrong}), UsageError) << wrong;
  }
}

TEST(AlertCheck, WhatIsUntestedOutranksOnlyOk) {
  v1::AlertsAnswer answer = firing_with({"info"});
  answer.add_untested("No rule watches \"kvm\".");
  EXPECT_EQ(check_alerts(answer, {{"info", 0}}).status, 3);
  EXPECT_EQ(check_alerts(answer, {{"info", 1}}).status, 1);
  EXPECT_THAT(check_alerts(answer).line, testing::HasSubstr("hot; No rule watches \"kvm\" |"));
}

TEST(AlertsPage, IncidentIsToldOnceAndLedByItsFinding) {
  v1::AlertsAnswer answer = firing_with({"warning", "warning", "warning"});
  const auto describe = [&answer](int row, const char* kind, const char* name, int incident) {
    v1::Alert& alert = *answer.mutable_rows(row);
    alert.set_id(3 - row);
    alert.set_kind(kind);
    alert.set_module(name);
    alert.set_summary(std::string(name) + " is hot");
    alert.set_incident(incident);
  };
  describe(0, "module", "zram", 1);
  describe(1, "module", "xfs", 2);
  describe(2, "finding", "reclaim", 1);
  answer.mutable_rows(2)->mutable_at_firing()->set_cause("process loader");
  answer.mutable_rows(2)->mutable_latest()->set_cause("process \x1b[2Jnginx");
  EXPECT_EQ(check_alerts(answer).line,
            "KHEAT CRITICAL - reclaim is hot, in one incident with zram; xfs is hot | firing=3 "
            "blind=0\n");
  const std::string page = alerts_page(answer, WallTime{});
  EXPECT_THAT(page, testing::ContainsRegex(
                        "finding:reclaim.*\\+ zram.*  xfs .*At firing.*loader\nNow.*nginx"));
  EXPECT_THAT(page, testing::Not(testing::HasSubstr("\x1b")));
}

TEST(AlertsPage, TrialIsAnAllClearOnlyIfAllWasTested) {
  v1::AlertsAnswer answer = firing_with({});
  answer.set_trial(true);
  answer.mutable_coverage()->set_resolution_seconds(4);
  const auto page = [&answer] { return alerts_page(answer, WallTime{}); };
  EXPECT_THAT(page(), testing::HasSubstr("would have fired"));
  EXPECT_THAT(page(), testing::Not(testing::HasSubstr("means")));
  answer.mutable_coverage()->set_scoped(true);
  EXPECT_THAT(page(), testing::HasSubstr("not all was tested"));
  answer.mutable_rules(0)->set_state("blind");
  EXPECT_THAT(page(), testing::HasSubstr("nothing was tested"));
}

}  // namespace
}  // namespace kheat
