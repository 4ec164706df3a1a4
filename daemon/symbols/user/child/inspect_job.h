#pragma once

#include "daemon/symbols/user/messages.h"

namespace kheat::user {

// Finds the build that was sampled, and runs an Inspection on it in the sandbox. Throws Error.
FileInspected inspect_file(const InspectFile& request);

}  // namespace kheat::user
