#pragma once

// The daemon's services. Each function registers one, is in the file of its name, and runs once:
// after sampling has begun, and before the socket opens.
namespace kheat {

class RunningDaemon;

void serve_alerts(RunningDaemon& daemon);
void serve_code_details(RunningDaemon& daemon);
void serve_module_metrics(RunningDaemon& daemon);
void serve_pprof(RunningDaemon& daemon);
void serve_pages(RunningDaemon& daemon);
void serve_profiles(RunningDaemon& daemon);
void serve_status(RunningDaemon& daemon);
void serve_traces(RunningDaemon& daemon);
void serve_recordings(RunningDaemon& daemon);

}  // namespace kheat
