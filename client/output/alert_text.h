#pragma once

#include <string>
#include <vector>

#include "client/output/table.h"
#include "common/time.h"
#include "kheat/v1/alerts.pb.h"

// Lists of alerts, as people read them.
namespace kheat {

// Alerts that share stacks. The first leads: a firing one, if possible on a finding, and then the
// costliest. They point into their answer.
using Incident = std::vector<const v1::Alert*>;
// In the order of the answer's rows.
std::vector<Incident> incidents_of(const v1::AlertsAnswer& answer);

// A sentence for each incident that is firing.
std::vector<std::string> firing_summaries(const v1::AlertsAnswer& answer);

// A row for each alert, in the order of incidents_of().
Table alerts_table(const v1::AlertsAnswer& answer, WallTime now);

// A paragraph for each of the first few incidents: its causes at firing and since.
std::string incident_stories(const v1::AlertsAnswer& answer, WallTime now);

// The table, between what it covers and the rules.
std::string alerts_page(const v1::AlertsAnswer& answer, WallTime now);

// One line for each alert, oldest first, for a follower.
std::string alert_lines(const v1::AlertsAnswer& answer, WallTime now);

}  // namespace kheat
