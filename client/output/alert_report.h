#pragma once

#include <string>
#include <vector>

#include "common/time.h"
#include "kheat/v1/alerts.pb.h"

// One alert, as people read it.
namespace kheat {

Nanos alert_length(const v1::Alert& alert, WallTime now);
// "one CPU", or nothing for a measure that is not a time.
std::string whole_of(const v1::Alert& alert);
std::string usual_cost(const v1::Alert& alert);

// A line for its cause at firing, and one for its latest.
std::string gist_lines(const v1::Alert& alert, WallTime now);

// The alert with its evidence.
std::string alert_report(const v1::Alert& alert, WallTime now);

// The gist of that, as paragraphs for an HTML report.
std::vector<std::string> alert_findings(const v1::Alert& alert);

}  // namespace kheat
