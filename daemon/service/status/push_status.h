#pragma once

#include "daemon/push/progress.h"
#include "daemon/server/metrics.h"
#include "kheat/v1/status.pb.h"

namespace kheat {

v1::PushStatus push_status_of(const PushProgress& progress);

// Writes nothing if there is no push.
void write_push_metrics(const v1::StatusAnswer& status, Metrics& out);

}  // namespace kheat
