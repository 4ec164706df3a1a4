#pragma once

#include <vector>

#include "client/cli/command.h"

namespace kheat {

// In the order that help lists them.
const std::vector<Command>& all_commands();

Command why_command();
Command top_command();
Command modules_command();
Command tree_command();
Command annotate_command();
Command latency_command();
Command locks_command();
Command kvm_command();
Command alerts_command();
Command show_alert_command();
Command try_rule_command();
Command test_sinks_command();
Command check_alerts_command();
Command events_command();
Command diff_command();
Command record_command();
Command export_command();
Command web_command();
Command status_command();
Command generate_command();

}  // namespace kheat
