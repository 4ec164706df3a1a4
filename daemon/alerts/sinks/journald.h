#pragma once

#include "kheat/v1/alerts.pb.h"

namespace kheat {

// Whether systemd has connected standard error to the journal.
bool stderr_is_journald();

// Writes the alert to the log: as a journal entry with KHEAT_* fields, and as a line on standard
// error unless that leads to the journal too. A daemon that watches only one process tree does not
// speak for the host, so it keeps out of the journal.
void log_alert(const v1::Alert& alert, bool whole_host);

}  // namespace kheat
