#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/time.h"

namespace kheat {

class Invocation;

// Call it before the request that needs these traces. It has them attached before `-- COMMAND`
// starts, and tells a person who gave no range that the answer will take a while.
void start_traces(Invocation& invocation, const std::vector<std::string>& traces,
                  std::optional<Nanos> threshold = std::nullopt);

}  // namespace kheat
