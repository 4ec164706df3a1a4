#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/time.h"

namespace kheat {

namespace v1 {
class Coverage;
}
class Invocation;

// Call it before the request that needs these traces and --event. It has them attached before
// `-- COMMAND` starts, and tells a person who gave no range that the answer will take a while.
void start_traces(Invocation& invocation, const std::vector<std::string>& traces,
                  std::optional<Nanos> threshold = std::nullopt);
// The same for whichever trace --measure needs.
void start_measure(Invocation& invocation);

// Throws Error if an answer is about CPU time in spite of --measure, as an older daemon's is.
void check_measure(const Invocation& invocation, const std::string& answered);

}  // namespace kheat
