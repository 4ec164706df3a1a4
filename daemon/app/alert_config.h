#pragma once

#include <vector>

#include "daemon/alerts/options.h"
#include "daemon/app/setting.h"

// Each reads one table of the configuration, and adds it to those before it. Throws UsageError.
namespace kheat {

void add_alert_rule(const Setting& table, std::vector<AlertRule>& rules);
void add_sink(const Setting& table, std::vector<SinkOptions>& sinks);

}  // namespace kheat
