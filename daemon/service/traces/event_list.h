#pragma once

#include "daemon/service/running_daemon.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {

// The events of the host, or those in the recordings that the daemon replays.
v1::EventListAnswer list_events(const v1::EventListRequest& request, RunningDaemon& daemon);

}  // namespace kheat
