#include "client/tui/screens/tabs.h"

namespace kheat {

std::vector<Tab> all_tabs() {
  return {
      {"Overview", make_overview},
      {"Modules", make_modules},
      {"Functions", make_functions},
      {"Processes", make_processes, 't'},
      {"CPUs", make_cpus},
      {"Alerts", make_alerts},
      {"Tree", make_tree},
      {"Waits", make_waits},
      {"IRQs", make_irqs},
      {"VMs", make_vms},
      {"Callers", make_callers, 'c'},
      {"Callees", make_callees, 'e'},
      {"Code", make_code, 'a'},
      {"Processes", make_function_processes, 't'},
      {"Evidence", make_evidence},
      {"Findings", make_findings},
  };
}

}  // namespace kheat
