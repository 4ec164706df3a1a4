#pragma once

#include <optional>
#include <string>

#include "kheat/v1/alerts.pb.h"

// Alerts on disk, in alerts.pb of the state directory.
namespace kheat {

// Empty if there is no file. Nothing for a damaged one, which is set aside as alerts.pb.damaged.
std::optional<v1::AlertFile> load_alert_file(const std::string& state_dir);

// Replaces the file whole or not at all, and waits for the disk. Throws Error.
void save_alert_file(const std::string& state_dir, const v1::AlertFile& file);

}  // namespace kheat
