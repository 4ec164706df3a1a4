#pragma once

#include "daemon/query/engine/source.h"
#include "kheat/v1/recording.pb.h"

namespace kheat {

// Compares two sources, which may be of different archives, lengths and rates. It scans each
// once. Throws Error if either has no data. Any thread.
v1::DiffAnswer diff_view(const v1::DiffRequest& request, const Source& before, const Source& after);

}  // namespace kheat
