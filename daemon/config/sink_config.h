#pragma once

#include <string>
#include <vector>

#include "daemon/alerts/options.h"
#include "daemon/config/setting.h"

namespace kheat {

// The keys of a [[sink]], of whatever type.
std::vector<std::string> sink_keys();

// Reads every key but `name`. The sink gets a name from its type and its address or program.
SinkOptions read_sink(const Setting& table);

}  // namespace kheat
