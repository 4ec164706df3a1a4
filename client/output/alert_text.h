#pragma once

#include <string>
#include <vector>

#include "client/output/table.h"
#include "common/time.h"
#include "kheat/v1/alerts.pb.h"

// Alerts as people read them.
namespace kheat {

Table alerts_table(const v1::AlertsAnswer& answer, WallTime now);

// The table, between what it covers and the rules.
std::string alerts_page(const v1::AlertsAnswer& answer, WallTime now);

// One line for each alert, oldest first, for a follower.
std::string alert_lines(const v1::AlertsAnswer& answer, WallTime now);

// One alert with its evidence.
std::string alert_report(const v1::Alert& alert, WallTime now);

// The gist of that, as paragraphs for an HTML report.
std::vector<std::string> alert_findings(const v1::Alert& alert);

}  // namespace kheat
