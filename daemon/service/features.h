#pragma once

#include <memory>

// What the daemon answers. Each is in the file of its name, and runs once: after sampling has
// begun, and before the socket opens.
namespace kheat {

class Core;
class Traces;

void serve_alerts(Core& core);
void serve_drill_down(Core& core);
void serve_module_metrics(Core& core);
void serve_profiles(Core& core);
void serve_status(Core& core);
// The core's hooks own what it returns.
std::shared_ptr<Traces> serve_traces(Core& core);
void serve_recordings(Core& core, const std::shared_ptr<Traces>& traces);

}  // namespace kheat
