#pragma once

#include <string>

namespace kheat {

// Sends the log to the journal, with priorities, if that is where standard error leads; else to
// standard error. `level` is "debug", "info", "warning" or "error".
void start_logging(const std::string& level);

}  // namespace kheat
