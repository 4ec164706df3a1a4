#pragma once

#include "daemon/query/engine/query_input.h"
#include "kheat/v1/recording.pb.h"

namespace kheat {

// Compares two inputs, which may be of different archives, lengths and rates. It scans each once.
// Throws Error if either has no data. Any thread.
v1::DiffAnswer diff_view(const v1::DiffRequest& request, const QueryInput& before,
                         const QueryInput& after);

}  // namespace kheat
