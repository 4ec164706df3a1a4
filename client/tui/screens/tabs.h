#pragma once

#include <vector>

#include "client/tui/screen.h"

namespace kheat {

// From left to right.
std::vector<Tab> all_tabs();

MakeScreen make_overview, make_modules, make_functions, make_processes, make_cpus, make_alerts,
    make_tree, make_waits, make_irqs, make_vms, make_callers, make_callees, make_code,
    make_function_processes, make_evidence, make_findings;

}  // namespace kheat
