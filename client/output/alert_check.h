#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/error.h"
#include "kheat/v1/alerts.pb.h"

// Alerts as a monitoring system reads them.
namespace kheat {

// What a monitoring plugin prints, and its exit status.
struct CheckResult {
  int status = 0;
  std::string line;
};

// The exit status for a firing alert, by its severity. One that is not listed gives 2.
using SeverityStatuses = std::map<std::string, int>;

// Reads lists such as "info=ok,warning=1". Throws UsageError.
SeverityStatuses parse_severity_statuses(const std::vector<std::string>& lists);

CheckResult check_alerts(const v1::AlertsAnswer& open, const SeverityStatuses& statuses = {});
CheckResult check_failed(const Error& error);

}  // namespace kheat
