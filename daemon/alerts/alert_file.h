#pragma once

#include <string>

#include "kheat/v1/alerts.pb.h"

// Alerts on disk, in alerts.pb of the state directory.
namespace kheat {

// Empty if there is no file. A damaged one is set aside as alerts.pb.damaged, with a warning.
v1::AlertFile load_alert_file(const std::string& state_dir);

// Replaces the file whole or not at all, and waits for the disk. Throws Error.
void save_alert_file(const std::string& state_dir, const v1::AlertFile& file);

}  // namespace kheat
