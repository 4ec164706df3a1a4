#pragma once

#include <string_view>

#include "daemon/config/config.h"
#include "daemon/config/setting.h"

namespace kheat {

// Throws UsageError unless some host could have the event. Whether this one has it shows only when
// it is turned on, since a module may bring it later.
Measure event_named(std::string_view name);

// Throws an error about `setting` if that makes too many.
void keep_event_on(const Setting& setting, const Measure& event, Config& config);

}  // namespace kheat
