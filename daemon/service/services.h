#pragma once

#include <memory>

// What the daemon answers. Each is in the file of its name, and runs once: after sampling has
// begun, and before the socket opens.
namespace kheat {

class RunningDaemon;
class Traces;

void serve_alerts(RunningDaemon& daemon);
void serve_code_details(RunningDaemon& daemon);
void serve_module_metrics(RunningDaemon& daemon);
void serve_profiles(RunningDaemon& daemon);
void serve_status(RunningDaemon& daemon);
// The core's hooks own what it returns.
std::shared_ptr<Traces> serve_traces(RunningDaemon& daemon);
void serve_recordings(RunningDaemon& daemon, const std::shared_ptr<Traces>& traces);

}  // namespace kheat
