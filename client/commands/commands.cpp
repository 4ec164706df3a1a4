#include "client/commands/commands.h"

namespace kheat {

const std::vector<Command>& all_commands() {
  // From the first question that people ask to the last.
  static const std::vector<Command> commands{
      why_command(),          top_command(),        modules_command(),  tree_command(),
      annotate_command(),     latency_command(),    locks_command(),    kvm_command(),
      alerts_command(),       show_alert_command(), try_rule_command(), test_sinks_command(),
      check_alerts_command(), events_command(),     diff_command(),     record_command(),
      export_command(),       web_command(),        status_command(),   generate_command(),
  };
  return commands;
}

}  // namespace kheat
